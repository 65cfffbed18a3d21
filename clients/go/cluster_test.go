//go:build cluster

// The standard library judges a real cluster's answers. crates/cli/quorate/tests/e2e/libraries
// starts the cluster, and names the folder with its NAME.key and NAME.crt files.

package quorate

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func site(file string) string { return filepath.Join(os.Getenv("QUORATE_TEST_SITES"), file) }

func digestOf(hash crypto.Hash) []byte { return hash.New().Sum(nil) }

func TestRSASignsWithEveryHashAndSalt(t *testing.T) {
	key := must(LoadKey(site("rsa2048.key")))
	public := key.Public().(*rsa.PublicKey)
	for _, hash := range hashes {
		digest := digestOf(hash)
		check(t, rsa.VerifyPKCS1v15(public, hash, digest, must(key.Sign(nil, digest, hash))))
		for asked, saltLen := range map[int]int{
			rsa.PSSSaltLengthEqualsHash: hash.Size(),
			rsa.PSSSaltLengthAuto:       256 - hash.Size() - 2,
			7:                           7,
		} {
			signature := must(key.Sign(nil, digest, &rsa.PSSOptions{Hash: hash, SaltLength: asked}))
			check(t, rsa.VerifyPSS(public, hash, digest, signature, &rsa.PSSOptions{SaltLength: saltLen}))
		}
	}
	_, err := key.Sign(nil, digestOf(crypto.SHA256), &rsa.PSSOptions{Hash: crypto.SHA256, SaltLength: 300})
	wantError(t, err, ErrBadRequest, "salt")
}

func TestCurvesSignAnyLength(t *testing.T) {
	for _, name := range []string{"p256", "p384"} {
		key := must(LoadKey(site(name + ".key")))
		for _, hash := range hashes {
			if !ecdsa.VerifyASN1(key.Public().(*ecdsa.PublicKey), digestOf(hash), must(key.Sign(nil, digestOf(hash), hash))) {
				t.Errorf("%s with %v does not verify", name, hash)
			}
		}
	}
	key := must(LoadKey(site("ed25519.key")))
	for _, length := range []int{0, 200, 1 << 20} {
		whole := make([]byte, length)
		if !ed25519.Verify(key.Public().(ed25519.PublicKey), whole, must(key.Sign(nil, whole, crypto.Hash(0)))) {
			t.Errorf("a message of %d bytes does not verify", length)
		}
	}
}

func TestAMessageOfAnyLengthIsSignedAsItsDigestIs(t *testing.T) {
	key, pss := must(LoadKey(site("rsa2048.key"))), &rsa.PSSOptions{Hash: crypto.SHA384}
	for _, length := range []int{0, shortLen, shortLen + 1, maxMessageLen + 1} {
		whole, hasher := make([]byte, length), pss.Hash.New()
		hasher.Write(whole)
		check(t, rsa.VerifyPSS(key.Public().(*rsa.PublicKey), pss.Hash, hasher.Sum(nil), must(key.SignMessage(nil, whole, pss)), pss))
	}
}

func TestARestrictedCAIssuesOnlyWithinItsGrant(t *testing.T) {
	now, leaf := time.Now(), must(LoadKey(site("p256.key"))).Public()
	for _, name := range []string{"rsa2048", "p256", "ed25519"} {
		key := must(LoadKey(site("ca-" + name + ".key")))
		ca := &x509.Certificate{Subject: pkix.Name{CommonName: "CA"}, KeyUsage: x509.KeyUsageCRLSign, SubjectKeyId: []byte{1}}
		// The standard library verifies each signature before it returns it.
		issue := func(host string) error {
			template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{host}, NotBefore: now, NotAfter: now.Add(time.Hour)}
			_, err := x509.CreateCertificate(rand.Reader, template, ca, leaf, key)
			return err
		}
		check(t, issue("www.example.com"))
		wantError(t, issue("www.example.org"), ErrDenied, "--names")

		list := &x509.RevocationList{Number: big.NewInt(1), ThisUpdate: now, NextUpdate: now.Add(time.Hour)}
		for serial := range int64(shortLen / 10) {
			entry := x509.RevocationListEntry{SerialNumber: big.NewInt(serial + 1), RevocationTime: now}
			list.RevokedCertificateEntries = append(list.RevokedCertificateEntries, entry)
		}
		must(x509.CreateRevocationList(rand.Reader, list, ca, key))
	}
	_, err := must(LoadKey(site("ca-p256.key"))).Sign(nil, digestOf(crypto.SHA256), crypto.SHA256)
	wantError(t, err, ErrDenied, "no bare digest")
}

func TestRSADecrypts(t *testing.T) {
	key := must(must(LoadKey(site("rsa2048.key"))).Decrypter())
	public, secret := key.Public().(*rsa.PublicKey), []byte("sixteen bytes...")
	decrypts := func(ciphertext []byte, opts crypto.DecrypterOpts) bool {
		return bytes.Equal(must(key.Decrypt(nil, ciphertext, opts)), secret)
	}
	for _, hash := range hashes {
		oaep := must(rsa.EncryptOAEP(hash.New(), rand.Reader, public, secret, []byte("label")))
		if !decrypts(oaep, &rsa.OAEPOptions{Hash: hash, Label: []byte("label")}) {
			t.Errorf("OAEP with %v gave another message", hash)
		}
		if _, err := key.Decrypt(nil, oaep, &rsa.OAEPOptions{Hash: hash}); err != rsa.ErrDecryption {
			t.Errorf("a wrong label gave %v", err)
		}
	}
	if !decrypts(must(os.ReadFile(site("two-hashes.enc"))), &rsa.OAEPOptions{Hash: crypto.SHA256, MGFHash: crypto.SHA1}) {
		t.Error("OAEP with two hashes gave another message")
	}

	pkcs1 := []byte{1}
	for pkcs1[0] != 0 {
		pkcs1 = must(rsa.EncryptPKCS1v15(rand.Reader, public, secret))
	}
	if !decrypts(pkcs1, nil) || !decrypts(pkcs1[1:], nil) || !decrypts(pkcs1, &rsa.PKCS1v15DecryptOptions{SessionKeyLen: 16}) {
		t.Error("PKCS #1 v1.5 gave another message")
	}
	badPadding := bytes.Repeat([]byte{1}, 256)
	for _, ciphertext := range [][]byte{pkcs1, badPadding} {
		got := must(key.Decrypt(nil, ciphertext, &rsa.PKCS1v15DecryptOptions{SessionKeyLen: 48}))
		if len(got) != 48 || bytes.Contains(got, secret) || bytes.Equal(got, make([]byte, 48)) {
			t.Errorf("the session key %x is not random", got)
		}
	}
}

func TestBothSidesOfTLSUseTheKey(t *testing.T) {
	for _, name := range []string{"rsa2048", "p256", "p384", "ed25519"} {
		pair := must(LoadX509KeyPair(site(name+".crt"), site(name+".key")))
		check(t, handshake(pair, tls.VersionTLS13, nil))
		check(t, handshake(pair, tls.VersionTLS12, nil))
		if name == "rsa2048" {
			check(t, handshake(pair, tls.VersionTLS12, []uint16{tls.TLS_RSA_WITH_AES_128_GCM_SHA256}))
		}
	}
}

func handshake(pair tls.Certificate, version uint16, suites []uint16) error {
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	config := &tls.Config{
		Certificates: []tls.Certificate{pair}, MaxVersion: version, CipherSuites: suites,
		RootCAs: roots, ServerName: pair.Leaf.DNSNames[0],
		ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert,
		SessionTicketsDisabled: true,
	}
	near, far := net.Pipe()
	served := make(chan error)
	go func() { err := tls.Server(far, config).Handshake(); far.Close(); served <- err }()
	err := tls.Client(near, config).Handshake()
	near.Close()
	return errors.Join(err, <-served)
}

func TestAChainMustBeWholeAndLeadWithTheKey(t *testing.T) {
	key := must(LoadKey(site("p256.key")))
	own, other := string(must(os.ReadFile(site("p256.crt")))), string(must(os.ReadFile(site("p384.crt"))))
	if pair := must(key.Certificate([]byte(own + "\ufeff" + other))); len(pair.Certificate) != 2 {
		t.Errorf("the chain has %d certificates", len(pair.Certificate))
	}
	for chain, words := range map[string]string{
		"":                "no CERTIFICATE",
		other:             "no certificate is for this key",
		other + own:       "must come first",
		own + other[:300]: "cut short",
	} {
		_, err := key.Certificate([]byte(chain))
		wantError(t, err, nil, words)
	}
}

func TestARevokedTokenFailsAlone(t *testing.T) {
	revoked, good := must(LoadKey(site("revoked.key"))), must(LoadKey(site("p256.key")))
	for range 3 {
		_, err := revoked.Sign(nil, digestOf(crypto.SHA256), crypto.SHA256)
		wantError(t, err, ErrDenied, "the token was revoked")
		must(good.Sign(nil, digestOf(crypto.SHA256), crypto.SHA256))
	}
}
