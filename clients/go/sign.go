package quorate

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/asn1"
	"errors"
	"fmt"
	"io"
	"math/big"
)

// Sign takes the same input and options as the standard library's key of this type, and returns a
// signature in the same form. The cluster brings its own randomness, so the reader is not used.
//
// RSA without a hash, Ed25519ph and Ed25519ctx fail with [errors.ErrUnsupported].
func (k *Key) Sign(_ io.Reader, digest []byte, opts crypto.SignerOpts) (signature []byte, err error) {
	if opts == nil {
		opts = crypto.Hash(0)
	}
	if hash := opts.HashFunc(); hash.Available() && len(digest) != hash.Size() {
		return nil, k.explain(fmt.Errorf("%w: a %v digest has %d bytes, not %d", ErrBadRequest, hash, hash.Size(), len(digest)))
	}
	switch public := k.public.(type) {
	case *rsa.PublicKey:
		signature, err = k.signRSA(public, digest, opts)
	case *ecdsa.PublicKey:
		signature, err = k.signECDSA(public, digest)
	default:
		signature, err = k.signEd25519(digest, opts)
	}
	return signature, k.explain(err)
}

func (k *Key) signRSA(public *rsa.PublicKey, digest []byte, opts crypto.SignerOpts) ([]byte, error) {
	hash, err := hashNumber(opts.HashFunc())
	if err != nil {
		return nil, err
	}
	operation := message{opRSASign, hash}.bytes(digest)
	pss, isPSS := opts.(*rsa.PSSOptions)
	if !isPSS {
		return k.call(append(operation, absent))
	}
	saltLen := pss.SaltLength
	switch saltLen {
	case rsa.PSSSaltLengthEqualsHash:
		saltLen = pss.Hash.Size()
	case rsa.PSSSaltLengthAuto:
		// The longest that fits: RFC 8017, section 9.1.1, step 3.
		saltLen = (public.N.BitLen()+6)/8 - pss.Hash.Size() - 2
	}
	if saltLen < 0 {
		return nil, fmt.Errorf("%w: a salt cannot have %d bytes", ErrBadRequest, saltLen)
	}
	return k.call(append(operation, present).number(uint64(saltLen)))
}

func (k *Key) signECDSA(public *ecdsa.PublicKey, digest []byte) ([]byte, error) {
	raw, err := k.call(message{opECDSASign}.bytes(digest))
	if err != nil {
		return nil, err
	}
	half := public.Params().BitSize / 8
	if len(raw) != 2*half {
		return nil, errMalformed
	}
	return asn1.Marshal([]*big.Int{new(big.Int).SetBytes(raw[:half]), new(big.Int).SetBytes(raw[half:])})
}

func (k *Key) signEd25519(whole []byte, opts crypto.SignerOpts) ([]byte, error) {
	variant, isVariant := opts.(*ed25519.Options)
	if opts.HashFunc() != 0 || isVariant && variant.Context != "" {
		return nil, fmt.Errorf("%w: Ed25519 signs a whole message, with no hash and no context", errors.ErrUnsupported)
	}
	return k.call(message{opEd25519Sign}.bytes(whole))
}
