package quorate

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// sample returns one of the files with which the Rust code pins the format.
func sample(t *testing.T, suffix string) string {
	t.Helper()
	text, err := os.ReadFile("../../crates/api/agent-proto/tests/samples/reference-v1" + suffix + ".pem")
	check(t, err)
	return string(text)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// wantError fails unless err says words and, if kind is not nil, is of that kind.
func wantError(t *testing.T, err, kind error, words string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Errorf("got the error %v, want %v with %q", err, kind, words)
	}
}

func armor(label string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}

// altered returns the RSA sample with another body.
func altered(t *testing.T, change func(referenceFields) any) string {
	block, _ := pem.Decode([]byte(sample(t, "")))
	var info privateKeyInfo
	var fields referenceFields
	must(asn1.Unmarshal(block.Bytes, &info))
	must(asn1.Unmarshal(info.PrivateKey, &fields))
	info.PrivateKey = must(asn1.Marshal(change(fields)))
	return armor(block.Type, must(asn1.Marshal(info)))
}

func TestSamplesLoadHoweverTheyAreSaved(t *testing.T) {
	token := make([]byte, tokenLen)
	for i := range token {
		token[i] = byte(i)
	}
	for suffix, oid := range map[string]string{"": oidRSA, "-p256": oidP256, "-p384": oidP384, "-ed25519": oidEd25519} {
		clean := sample(t, suffix)
		for _, text := range []string{
			clean,
			"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
			strings.ReplaceAll(clean, "\n", "\r"),
			"the site's key:\n\t" + strings.ReplaceAll(clean, "\n", " \n\n  "),
			armor("CERTIFICATE", []byte{1}) + strings.TrimSpace(clean),
		} {
			key, err := ParseKey([]byte(text))
			check(t, err)
			if key.Name() != "www" || oidFor(key.Public()) != oid || *key.token != string(token) ||
				key.endpoint != (endpoint{"@quorate-sample", 998}) || key.timeout != 2*time.Second {
				t.Errorf("%q gave %+v", text, key)
			}
		}
	}
}

func TestOtherFilesAreNamed(t *testing.T) {
	clean := sample(t, "")
	ordinary := must(x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, 32))))
	otherPublic := must(x509.MarshalPKIXPublicKey(must(ParseKey([]byte(sample(t, "-p256")))).Public()))
	pssOID := asn1.RawValue{Tag: asn1.TagOID, Bytes: must(must(x509.ParseOID(oidRSAPSS)).MarshalBinary())}
	longer := func(f referenceFields) any {
		return []any{1, utf8(f.KeyName), f.PublicKey, utf8(f.Agent), f.AgentUID, f.Token, f.TimeoutMs, true}
	}
	for _, each := range []struct {
		text  string
		kind  error
		words string
	}{
		{"", ErrNotReference, "no PRIVATE KEY"},
		{armor("PRIVATE KEY", ordinary), ErrNotReference, "quorate key reference"},
		{armor("RSA PRIVATE KEY", []byte{1}), ErrNotReference, "quorate key reference"},
		{sample(t, "-x25519"), nil, "X25519"},
		{armor("PRIVATE KEY", must(asn1.Marshal([]any{0, []any{pssOID}, []byte{}}))), nil, "RSA-PSS"},
		{clean + clean, nil, "more than one"},
		{clean[:200], nil, "cut short"},
		{strings.Join(strings.Split(clean, ""), "\x00"), nil, "UTF-16"},
		{altered(t, func(referenceFields) any { return []int{99} }), nil, "version 99"},
		{altered(t, longer), errDamaged, ""},
		{altered(t, func(f referenceFields) any { f.Token = f.Token[1:]; return f }), errDamaged, ""},
		{altered(t, func(f referenceFields) any { f.Agent = "agent.sock"; return f }), errDamaged, ""},
		{altered(t, func(f referenceFields) any { f.AgentUID = 1 << 32; return f }), errDamaged, ""},
		{altered(t, func(f referenceFields) any { f.PublicKey = otherPublic; return f }), errDamaged, ""},
	} {
		_, err := ParseKey([]byte(each.text))
		wantError(t, err, each.kind, each.words)
	}
}

func utf8(text string) asn1.RawValue {
	return asn1.RawValue{Tag: asn1.TagUTF8String, Bytes: []byte(text)}
}

func TestPrintingAKeyDoesNotShowItsToken(t *testing.T) {
	text := altered(t, func(f referenceFields) any { f.Token = bytes.Repeat([]byte("z"), tokenLen); return f })
	key := must(ParseKey([]byte(text)))
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
		printed := fmt.Sprintf(verb, []any{key, *key, RSAKey{key}}) + fmt.Sprintf(verb, key)
		for _, token := range []string{"zzzz", "7a7a7a7a", "122 122", "0x7a, 0x7a"} {
			if strings.Contains(printed, token) {
				t.Errorf("%s shows the token", verb)
			}
		}
	}
}
