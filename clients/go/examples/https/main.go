// Command https serves a greeting over TLS, with a key that a Quorate cluster holds.
//
//	go run ./examples/https localhost:8443 www.crt www.key
package main

import (
	"crypto/tls"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"quorate"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: https ADDRESS CERTIFICATE_FILE REFERENCE_FILE")
	}
	certificate, err := quorate.LoadX509KeyPair(os.Args[2], os.Args[3])
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") })
	server := &http.Server{
		Addr:              os.Args[1],
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{certificate}},
		ReadHeaderTimeout: time.Minute,
	}
	log.Fatal(server.ListenAndServeTLS("", ""))
}
