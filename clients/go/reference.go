package quorate

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	referenceVersion = 1
	tokenLen         = 32
)

// The algorithms that mark a PKCS#8 key as a reference, one for each type of key.
const (
	oidRSA     = "2.25.154227267908184857939741617782959222296"
	oidRSAPSS  = "2.25.243740125959747794411969557890562155538"
	oidP256    = "2.25.53625304195467501027455747216787078311"
	oidP384    = "2.25.186480395807240573035116033820437359028"
	oidEd25519 = "2.25.190362497834991018007578720689702342960"
	oidX25519  = "2.25.213918997313094863545374401930860812055"
)

var errDamaged = errors.New("the reference file is damaged")

// A reference is all that it takes to use one key through an agent.
type reference struct {
	name     string
	public   crypto.PublicKey
	endpoint endpoint
	// token is a pointer to a string, which no verb of package fmt follows.
	token   *string
	timeout time.Duration
}

// privateKeyInfo is PKCS#8's. The algorithm stays raw, since its arcs overflow an int.
type privateKeyInfo struct {
	Version    int
	Algorithm  struct{ OID asn1.RawValue }
	PrivateKey []byte
}

// referenceFields is the ASN.1 of docs/design/local-door.md.
type referenceFields struct {
	Version   int
	KeyName   string `asn1:"utf8"`
	PublicKey []byte
	Agent     string `asn1:"utf8"`
	AgentUID  int64
	Token     []byte
	TimeoutMs int64
}

func parseReference(text []byte) (reference, error) {
	blocks, err := pemBlocks(text)
	if err != nil {
		return reference{}, err
	}
	var keys [][]byte
	for _, block := range blocks {
		if strings.HasSuffix(block.Type, "PRIVATE KEY") {
			keys = append(keys, block.Bytes)
		}
	}
	if len(keys) == 0 {
		return reference{}, fmt.Errorf("%w: it has no PRIVATE KEY block", ErrNotReference)
	}
	if len(keys) > 1 {
		return reference{}, errors.New("the file holds more than one key")
	}
	oid, body := splitPKCS8(keys[0])
	switch oid {
	case oidRSA, oidP256, oidP384, oidEd25519:
		return parseFields(oid, body)
	case oidRSAPSS:
		return reference{}, errors.New("the key is typed RSA-PSS, which Go's crypto/x509 and crypto/tls do not support")
	case oidX25519:
		return reference{}, errors.New("an X25519 key can neither sign nor decrypt")
	default:
		return reference{}, fmt.Errorf("%w; `quorate key reference` writes one", ErrNotReference)
	}
}

// splitPKCS8 returns a key's algorithm and body, or nothing if it is not PKCS#8.
func splitPKCS8(der []byte) (string, []byte) {
	var info privateKeyInfo
	var oid x509.OID
	rest, err := asn1.Unmarshal(der, &info)
	if err != nil || len(rest) > 0 || oid.UnmarshalBinary(info.Algorithm.OID.Bytes) != nil {
		return "", nil
	}
	return oid.String(), info.PrivateKey
}

func parseFields(oid string, body []byte) (reference, error) {
	var start struct{ Version int }
	if _, err := asn1.Unmarshal(body, &start); err != nil {
		return reference{}, errDamaged
	}
	if start.Version != referenceVersion {
		return reference{}, fmt.Errorf(
			"the reference file has version %d, which this release cannot read", start.Version)
	}
	var fields referenceFields
	if _, err := asn1.Unmarshal(body, &fields); err != nil {
		return reference{}, errDamaged
	}
	// Unmarshal passes over fields that it does not know, and one of them might be a restriction.
	again, err := asn1.Marshal(fields)
	if err != nil || !bytes.Equal(again, body) || !fields.areInRange() {
		return reference{}, errDamaged
	}
	public, err := x509.ParsePKIXPublicKey(fields.PublicKey)
	if err != nil {
		return reference{}, fmt.Errorf("crypto/x509 cannot read the reference's public key: %w", err)
	}
	if oidFor(public) != oid {
		return reference{}, errDamaged
	}
	token := string(fields.Token)
	return reference{
		name:     fields.KeyName,
		public:   public,
		endpoint: endpoint{fields.Agent, uint32(fields.AgentUID)},
		token:    &token,
		timeout:  time.Duration(fields.TimeoutMs) * time.Millisecond,
	}, nil
}

func (f referenceFields) areInRange() bool {
	isAddress := strings.HasPrefix(f.Agent, "/") || strings.HasPrefix(f.Agent, "@") && f.Agent != "@"
	numbers := []int64{f.AgentUID, f.TimeoutMs}
	return isAddress && !strings.Contains(f.Agent, "\x00") && len(f.Token) == tokenLen &&
		slices.Min(numbers) >= 0 && slices.Max(numbers) <= math.MaxUint32
}

func oidFor(public crypto.PublicKey) string {
	switch public := public.(type) {
	case *rsa.PublicKey:
		return oidRSA
	case ed25519.PublicKey:
		return oidEd25519
	case *ecdsa.PublicKey:
		switch public.Curve {
		case elliptic.P256():
			return oidP256
		case elliptic.P384():
			return oidP384
		}
	}
	return ""
}
