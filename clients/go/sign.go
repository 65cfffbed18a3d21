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
	"slices"
)

// shortLen is the length up to which a message costs no more to send than its digest.
const shortLen = 4 << 10

// Sign takes the same input and options as the standard library's key of this type, and returns a
// signature in the same form. The cluster brings its own randomness, so the reader is not used.
//
// RSA without a hash, Ed25519ph and Ed25519ctx fail with [errors.ErrUnsupported]. Under a restricted
// grant, RSA and ECDSA need [Key.SignMessage] instead.
func (k *Key) Sign(_ io.Reader, digest []byte, opts crypto.SignerOpts) (signature []byte, err error) {
	if opts == nil {
		opts = crypto.Hash(0)
	}
	if hash := opts.HashFunc(); hash.Available() && len(digest) != hash.Size() {
		return nil, k.explain(fmt.Errorf("%w: a %v digest has %d bytes, not %d", ErrBadRequest, hash, hash.Size(), len(digest)))
	}
	switch k.public.(type) {
	case *rsa.PublicKey:
		signature, err = k.signHashed(opRSASign, digest, opts)
	case *ecdsa.PublicKey:
		signature, err = k.signature(message{opECDSASign}.bytes(digest))
	default:
		signature, err = k.signEd25519(digest, opts)
	}
	return signature, k.explain(err)
}

// SignMessage is like [Key.Sign], given the message itself, as crypto.MessageSigner has it. The nodes
// see the message only if the key is Ed25519 or the grant is restricted.
func (k *Key) SignMessage(_ io.Reader, whole []byte, opts crypto.SignerOpts) ([]byte, error) {
	_, isEd25519 := k.public.(ed25519.PublicKey)
	if isEd25519 || opts == nil || opts.HashFunc() == 0 {
		return k.Sign(nil, whole, opts)
	}
	hash := opts.HashFunc()
	if !hash.Available() {
		return nil, k.explain(fmt.Errorf("%w: this program has no %v", errors.ErrUnsupported, hash))
	}
	byDigest := func() ([]byte, error) {
		hasher := hash.New()
		hasher.Write(whole)
		return k.Sign(nil, hasher.Sum(nil), opts)
	}
	byMessage := func() ([]byte, error) {
		signature, err := k.signHashed(opHashAndSign, whole, opts)
		return signature, k.explain(err)
	}
	switch {
	case len(whole) > maxMessageLen || !slices.Contains(hashes, hash):
		return byDigest()
	case len(whole) <= shortLen:
		// An agent that is yet to be upgraded takes only the digest.
		return either(byMessage, ErrBadRequest, byDigest)
	default:
		return either(byDigest, ErrDenied, byMessage)
	}
}

// either tries the second way to sign if the first fails with this kind of error.
func either(first func() ([]byte, error), kind error, second func() ([]byte, error)) ([]byte, error) {
	signature, err := first()
	if errors.Is(err, kind) {
		return second()
	}
	return signature, err
}

// signHashed asks for one of the two operations that have a hash, an input and a salt length.
func (k *Key) signHashed(op byte, input []byte, opts crypto.SignerOpts) ([]byte, error) {
	hash, err := hashNumber(opts.HashFunc())
	if err != nil {
		return nil, err
	}
	operation := message{op, hash}.bytes(input)
	public, isRSA := k.public.(*rsa.PublicKey)
	pss, isPSS := opts.(*rsa.PSSOptions)
	if !isRSA || !isPSS {
		return k.signature(append(operation, absent))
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
	return k.signature(append(operation, present).number(uint64(saltLen)))
}

// signature has the agent do operation, and puts the numbers of ECDSA in DER.
func (k *Key) signature(operation message) ([]byte, error) {
	raw, err := k.call(operation)
	public, isECDSA := k.public.(*ecdsa.PublicKey)
	if err != nil || !isECDSA {
		return raw, err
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
