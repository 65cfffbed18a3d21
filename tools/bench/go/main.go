// Command go-bench signs through the Go module for quorate-bench.
//
// Its arguments are a reference file and a number of goroutines. Each line of its input gives
// milliseconds: the goroutines sign for that long, and it prints how many signatures they made.
package main

import (
	"bufio"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"quorate"
)

func main() {
	key, goroutines := must(quorate.LoadKey(os.Args[1])), must(strconv.Atoi(os.Args[2]))
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		end := time.Now().Add(must(time.ParseDuration(lines.Text() + "ms")))
		counts, total := make(chan int), 0
		for range goroutines {
			go func() { counts <- signUntil(key, end) }()
		}
		for range goroutines {
			total += <-counts
		}
		fmt.Println(total)
	}
}

// signUntil signs as TLS 1.3 does, at least once, and returns how often.
func signUntil(key crypto.Signer, end time.Time) (count int) {
	opts := &rsa.PSSOptions{Hash: crypto.SHA256, SaltLength: rsa.PSSSaltLengthEqualsHash}
	digest := make([]byte, opts.Hash.Size())
	for ; count == 0 || time.Now().Before(end); count++ {
		must(rand.Read(digest))
		must(key.Sign(nil, digest, opts))
	}
	return count
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
