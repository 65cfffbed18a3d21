package quorate

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/hex"
	"errors"
	"strings"
	"testing"
	"time"
)

func TestTheManualsExampleKeepsItsBytes(t *testing.T) {
	token := strings.Repeat("\xaa", tokenLen)
	frame := reference{name: "www", token: &token}.requestFrame(message{opEd25519Sign}.bytes([]byte("hi")), 1800*time.Millisecond)
	want := "010000002e" + strings.Repeat("aa", tokenLen) + "03777777" + "01" + "8090bcfd02" + "05" + "026869"
	if got := hex.EncodeToString(frame); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBadResponsesAreErrors(t *testing.T) {
	for frame, words := range map[string]string{
		"01000000050103026e6f":                 "no",
		"01000000050163026e6f":                 "no",
		"0200000000":                           "version 2",
		"0100080001":                           "malformed",
		"0100000000":                           "malformed",
		"010000000100":                         "malformed",
		"01000000020100":                       "malformed",
		"01000000030002ee":                     "malformed",
		"01000000040001eeee":                   "malformed",
		"01000000030201ee":                     "malformed",
		"010000000c00ffffffffffffffffffffff":   "malformed",
		"010000000d00ffffffffffffffffffffff01": "malformed",
	} {
		body, err := readFrame(bytes.NewReader(must(hex.DecodeString(frame))))
		if err == nil {
			_, err = parseResponse(body)
		}
		wantError(t, err, nil, words)
	}
}

func TestWhatTheAgentCannotDoFailsWithoutIt(t *testing.T) {
	absentAgent := endpoint{address: t.TempDir() + "/none"}
	rsaKey, edwards := sampleKey(t, "", absentAgent, time.Second), sampleKey(t, "-ed25519", absentAgent, time.Second)
	for _, each := range []struct {
		key      *Key
		inputLen int
		opts     crypto.SignerOpts
		kind     error
	}{
		{rsaKey, 36, crypto.MD5SHA1, errors.ErrUnsupported},
		{rsaKey, 32, nil, errors.ErrUnsupported},
		{rsaKey, 31, crypto.SHA256, ErrBadRequest},
		{rsaKey, 32, &rsa.PSSOptions{Hash: crypto.SHA256, SaltLength: -2}, ErrBadRequest},
		{edwards, 64, crypto.SHA512, errors.ErrUnsupported},
		{edwards, 64, &ed25519.Options{Context: "app"}, errors.ErrUnsupported},
		{edwards, 2 * maxMessageLen, nil, ErrBadRequest},
	} {
		_, err := each.key.Sign(nil, make([]byte, each.inputLen), each.opts)
		wantError(t, err, each.kind, `key "www"`)
	}
	_, err := edwards.Decrypter()
	wantError(t, err, errors.ErrUnsupported, "only an RSA key")
}
