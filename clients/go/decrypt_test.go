package quorate

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"testing"
)

func TestWhatCannotFitTheKeyFailsAsInTheStandardLibrary(t *testing.T) {
	whole, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	for _, each := range []struct {
		ciphertext []byte
		opts       crypto.DecrypterOpts
	}{
		{[]byte{2}, &rsa.PKCS1v15DecryptOptions{SessionKeyLen: whole.Size() - 10}},
		{whole.N.Bytes(), &rsa.PKCS1v15DecryptOptions{SessionKeyLen: 16}},
		{whole.N.Bytes(), &rsa.OAEPOptions{Hash: crypto.SHA256}},
		{whole.N.Bytes(), nil},
	} {
		for _, key := range []crypto.Decrypter{whole, &RSAKey{&Key{reference: reference{public: whole.Public()}}}} {
			if _, err := key.Decrypt(rand.Reader, each.ciphertext, each.opts); err != rsa.ErrDecryption {
				t.Errorf("%T with %+v gave %v", key, each.opts, err)
			}
		}
	}
}
