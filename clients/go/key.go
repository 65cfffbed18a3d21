// Package quorate lets a Go program use a key that a Quorate cluster holds.
//
// It turns a reference file, which `quorate key reference` writes, into a [crypto.Signer], a
// [crypto.Decrypter] or a [crypto/tls.Certificate]. Each private operation goes to the agent on
// this host, which asks the nodes and verifies their answer. The package needs no cgo, and
// holds no cryptography.
//
//	certificate, err := quorate.LoadX509KeyPair("/etc/quorate/www.crt", "/etc/quorate/www.key")
//
// A call waits for an agent that is down or hung until the reference's timeout, and then fails
// with [ErrUnreachable] or [ErrTimeout]. The next call tries again.
package quorate

import (
	"crypto"
	"fmt"
	"os"
)

// A Key is an RSA, ECDSA or Ed25519 key in the cluster. It implements [crypto.Signer] and
// crypto.MessageSigner, is safe for concurrent use, and needs no closing.
type Key struct {
	reference
	agent *agent
	// calls holds an element for each call in flight.
	calls chan struct{}
}

// LoadKey reads a reference file. It works while the agent is down.
func LoadKey(file string) (*Key, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("quorate: %w", err)
	}
	ref, err := parseReference(text)
	if err != nil {
		return nil, fmt.Errorf("quorate: %s: %w", file, err)
	}
	return newKey(ref), nil
}

// ParseKey is like [LoadKey], given the file's contents.
func ParseKey(text []byte) (*Key, error) {
	ref, err := parseReference(text)
	if err != nil {
		return nil, fmt.Errorf("quorate: %w", err)
	}
	return newKey(ref), nil
}

func newKey(ref reference) *Key {
	return &Key{ref, agentAt(ref.endpoint), make(chan struct{}, maxCalls)}
}

// Name returns the key's name in the cluster.
func (k *Key) Name() string { return k.name }

// Public returns an *rsa.PublicKey, an *ecdsa.PublicKey or an ed25519.PublicKey.
func (k *Key) Public() crypto.PublicKey { return k.public }

// explain adds the key's name to an error that leaves the package.
func (k *Key) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("quorate: key %q: %w", k.name, err)
}
