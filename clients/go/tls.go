package quorate

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
)

// LoadX509KeyPair is like [tls.LoadX509KeyPair], with a reference file in place of the key file.
// The two may be the same file. It works while the agent is down.
func LoadX509KeyPair(certFile, referenceFile string) (tls.Certificate, error) {
	key, err := LoadKey(referenceFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	text, err := os.ReadFile(certFile)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("quorate: %w", err)
	}
	certificate, err := key.certificate(text)
	if err != nil {
		return tls.Certificate{}, key.explain(fmt.Errorf("%s: %w", certFile, err))
	}
	return certificate, nil
}

// Certificate pairs the key with its chain, which is PEM with the key's own certificate first.
func (k *Key) Certificate(chain []byte) (tls.Certificate, error) {
	certificate, err := k.certificate(chain)
	return certificate, k.explain(err)
}

func (k *Key) certificate(text []byte) (tls.Certificate, error) {
	blocks, err := pemBlocks(text)
	if err != nil {
		return tls.Certificate{}, err
	}
	pair := tls.Certificate{PrivateKey: k}
	if decrypter, err := k.Decrypter(); err == nil {
		pair.PrivateKey = decrypter
	}
	for _, block := range blocks {
		if block.Type == "CERTIFICATE" {
			pair.Certificate = append(pair.Certificate, block.Bytes)
		}
	}
	if len(pair.Certificate) == 0 {
		return tls.Certificate{}, errors.New("there is no CERTIFICATE block")
	}
	if pair.Leaf, err = x509.ParseCertificate(pair.Certificate[0]); err != nil {
		return tls.Certificate{}, err
	}
	switch at := slices.IndexFunc(pair.Certificate, k.isSubjectOf); {
	case at < 0:
		return tls.Certificate{}, errors.New("no certificate is for this key")
	case at > 0:
		return tls.Certificate{}, fmt.Errorf("the key's certificate must come first, but is number %d", at+1)
	}
	return pair, nil
}

func (k *Key) isSubjectOf(der []byte) bool {
	certificate, err := x509.ParseCertificate(der)
	return err == nil && k.public.(interface{ Equal(crypto.PublicKey) bool }).Equal(certificate.PublicKey)
}
