package quorate

import (
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"
	"math/big"
)

// An RSAKey is a [Key] that also implements [crypto.Decrypter]. It is a type of its own because
// crypto/tls rejects any other key that has a Decrypt method.
type RSAKey struct{ *Key }

// Decrypter returns the key as a [crypto.Decrypter], if it is an RSA key.
func (k *Key) Decrypter() (*RSAKey, error) {
	if _, isRSA := k.public.(*rsa.PublicKey); !isRSA {
		return nil, k.explain(fmt.Errorf("%w: only an RSA key decrypts", errors.ErrUnsupported))
	}
	return &RSAKey{k}, nil
}

// Decrypt takes the options of [rsa.PrivateKey.Decrypt]. The reader is not used.
//
// A bad ciphertext gives [rsa.ErrDecryption] under OAEP. Under PKCS #1 v1.5 it gives a pseudorandom
// message, since an error would be a padding oracle.
func (k *RSAKey) Decrypt(_ io.Reader, ciphertext []byte, opts crypto.DecrypterOpts) (plaintext []byte, err error) {
	switch opts := opts.(type) {
	case *rsa.OAEPOptions:
		plaintext, err = k.decryptOAEP(ciphertext, opts)
	case *rsa.PKCS1v15DecryptOptions:
		plaintext, err = k.decryptPKCS1(ciphertext, opts.SessionKeyLen)
	case nil:
		plaintext, err = k.decryptPKCS1(ciphertext, 0)
	default:
		err = fmt.Errorf("%w: options of type %T", errors.ErrUnsupported, opts)
	}
	if errors.Is(err, rsa.ErrDecryption) {
		// Bare, as callers of the standard library compare it.
		return nil, rsa.ErrDecryption
	}
	return plaintext, k.explain(err)
}

func (k *RSAKey) decryptOAEP(ciphertext []byte, opts *rsa.OAEPOptions) ([]byte, error) {
	hash, err := hashNumber(opts.Hash)
	if err != nil {
		return nil, err
	}
	mgfHash, err := hashNumber(cmp.Or(opts.MGFHash, opts.Hash))
	if err != nil {
		return nil, err
	}
	return k.decrypt(message{opRSADecrypt, paddingOAEP, hash, mgfHash}.bytes(opts.Label), ciphertext)
}

func (k *RSAKey) decryptPKCS1(ciphertext []byte, sessionKeyLen int) ([]byte, error) {
	// The padding takes at least 11 bytes.
	if sessionKeyLen > k.public.(*rsa.PublicKey).Size()-11 {
		return nil, rsa.ErrDecryption
	}
	plaintext, err := k.decrypt(message{opRSADecrypt, paddingPKCS1}, ciphertext)
	// This branch says nothing of the padding: a bad one gets a message of pseudorandom length.
	if err != nil || sessionKeyLen <= 0 || len(plaintext) == sessionKeyLen {
		return plaintext, err
	}
	clear(plaintext)
	sessionKey := make([]byte, sessionKeyLen)
	if _, err := rand.Read(sessionKey); err != nil {
		return nil, err
	}
	return sessionKey, nil
}

// decrypt ends operation with the ciphertext, restoring the leading zeros that some senders drop.
func (k *RSAKey) decrypt(operation message, ciphertext []byte) ([]byte, error) {
	public := k.public.(*rsa.PublicKey)
	zeros := public.Size() - len(ciphertext)
	if zeros < 0 || len(ciphertext) == 0 || new(big.Int).SetBytes(ciphertext).Cmp(public.N) >= 0 {
		return nil, rsa.ErrDecryption
	}
	return k.call(operation.bytes(append(make([]byte, zeros), ciphertext...)))
}
