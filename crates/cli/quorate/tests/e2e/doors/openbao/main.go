// Command openbao calls the Transit API at VAULT_ADDR with OpenBao's own libraries.
//
//	openbao seal KEY   wraps and unwraps its input, as OpenBao's seal does
//	openbao ca KEY     prints a root certificate, made as with an external key
package main

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	wrapping "github.com/openbao/go-kms-wrapping/v2"
	"github.com/openbao/go-kms-wrapping/wrappers/transit/v2"
	"github.com/openbao/openbao/api/v2"
)

func main() {
	map[string]func(string){"seal": seal, "ca": ca}[os.Args[1]](os.Args[2])
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func seal(name string) {
	ctx, wrapper := context.Background(), transit.NewWrapper()
	must(wrapper.SetConfig(ctx, wrapping.WithConfigMap(map[string]string{
		"address":    os.Getenv("VAULT_ADDR"),
		"token":      os.Getenv("VAULT_TOKEN"),
		"mount_path": "transit/",
		"key_name":   name,
	})))
	wrapped := must(wrapper.Encrypt(ctx, must(io.ReadAll(os.Stdin))))
	must(os.Stdout.Write(must(wrapper.Decrypt(ctx, wrapped))))
}

func ca(name string) {
	key := externalKey{must(api.NewClient(api.DefaultConfig())).Logical(), name}
	root := &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotAfter:              time.Now().AddDate(1, 0, 0),
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	if _, isRSA := key.Public().(*rsa.PublicKey); isRSA {
		root.SignatureAlgorithm = x509.SHA384WithRSAPSS
	}
	der := must(x509.CreateCertificate(rand.Reader, root, root, key.Public(), key))
	must(os.Stdout.Write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}

// externalKey sends what go-kms-wrapping's kms/transit 2.1.1 does. That module needs Go 1.27, which
// neither Debian nor conda-forge has.
type externalKey struct {
	server *api.Logical
	name   string
}

func (key externalKey) Public() crypto.PublicKey {
	path, query := "transit/export/public-key/"+key.name+"/1", map[string][]string{"format": {"der"}}
	text := must(key.server.ReadWithData(path, query)).Data["keys"].(map[string]any)["1"].(string)
	return must(x509.ParsePKIXPublicKey(must(base64.StdEncoding.DecodeString(text))))
}

func (key externalKey) Sign(_ io.Reader, input []byte, opts crypto.SignerOpts) ([]byte, error) {
	hash := opts.HashFunc()
	request := map[string]any{"key_version": "1", "input": input, "prehashed": hash != 0}
	if hash != 0 {
		request["hash_algorithm"] = fmt.Sprint("sha2-", 8*hash.Size())
	}
	if _, isPSS := opts.(*rsa.PSSOptions); isPSS {
		request["salt_length"] = "hash"
	} else {
		request["signature_algorithm"] = "pkcs1v15"
	}
	signature := must(key.server.Write("transit/sign/"+key.name, request)).Data["signature"].(string)

	delete(request, "key_version")
	request["signature"] = signature
	if !must(key.server.Write("transit/verify/"+key.name, request)).Data["valid"].(bool) {
		return nil, fmt.Errorf("the server does not accept its own signature")
	}
	return base64.StdEncoding.DecodeString(strings.TrimPrefix(signature, "vault:v1:"))
}
