package quorate

import (
	"crypto"
	"crypto/rsa"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
)

// These numbers follow from docs/design/local-door.md.
const (
	protocolVersion = 1
	headerLen       = 5
	maxBodyLen      = 512 << 10
	// maxMessageLen bounds a message that is signed whole, whose request may be longer than others.
	maxMessageLen = 16 << 20
	// maxOperationLen leaves room for the token, the longest name and the timeout.
	maxOperationLen = maxBodyLen - 512

	opRSASign     = 0
	opRSADecrypt  = 1
	opECDSASign   = 4
	opEd25519Sign = 5
	opHashAndSign = 7

	paddingOAEP  = 0
	paddingPKCS1 = 1

	absent  = 0
	present = 1

	answered = 0
	refused  = 1
)

// In the order of their numbers on the wire.
var (
	hashes       = []crypto.Hash{crypto.SHA1, crypto.SHA224, crypto.SHA256, crypto.SHA384, crypto.SHA512}
	refusalKinds = []error{ErrDenied, ErrUnknownKey, ErrBadRequest, ErrBusy, ErrUnavailable, rsa.ErrDecryption}
)

var errMalformed = errors.New("the agent's answer is malformed or comes from a newer release")

// A message is part of a frame's body. Its methods append one field each.
type message []byte

func (m message) number(n uint64) message { return binary.AppendUvarint(m, n) }

func (m message) bytes(field []byte) message { return append(m.number(uint64(len(field))), field...) }

func hashNumber(hash crypto.Hash) (byte, error) {
	number := slices.Index(hashes, hash)
	if number < 0 {
		return 0, fmt.Errorf("%w: the hash must be SHA-1, SHA-224, SHA-256, SHA-384 or SHA-512", errors.ErrUnsupported)
	}
	return byte(number), nil
}

// requestFrame gives the agent limit to do operation.
func (r reference) requestFrame(operation message, limit time.Duration) []byte {
	frame := make(message, headerLen, 128+len(r.name)+len(operation))
	frame = append(frame, *r.token...).bytes([]byte(r.name))
	frame = frame.number(uint64(limit / time.Second)).number(uint64(limit % time.Second))
	frame = append(frame, operation...)
	frame[0] = protocolVersion
	binary.BigEndian.PutUint32(frame[1:], uint32(len(frame)-headerLen))
	return frame
}

// readFrame returns the body of the next frame.
func readFrame(from io.Reader) ([]byte, error) {
	var header [headerLen]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return nil, err
	}
	if header[0] != protocolVersion {
		return nil, fmt.Errorf("the agent speaks version %d of the protocol, not %d", header[0], protocolVersion)
	}
	bodyLen := binary.BigEndian.Uint32(header[1:])
	if bodyLen > maxBodyLen {
		return nil, errMalformed
	}
	body := make([]byte, bodyLen)
	_, err := io.ReadFull(from, body)
	return body, err
}

// parseResponse returns the result, or else a *refusal or errMalformed.
func parseResponse(body []byte) ([]byte, error) {
	switch {
	case len(body) > 0 && body[0] == answered:
		return lastField(body[1:])
	case len(body) > 1 && body[0] == refused:
		text, err := lastField(body[2:])
		if err != nil {
			return nil, err
		}
		reason := &refusal{message: string(text)}
		if kind := int(body[1]); kind < len(refusalKinds) {
			reason.kind = refusalKinds[kind]
		}
		return nil, reason
	default:
		return nil, errMalformed
	}
}

// lastField reads a length, and bytes that must reach exactly to the end.
func lastField(rest []byte) ([]byte, error) {
	length, size := binary.Uvarint(rest)
	if size <= 0 || length != uint64(len(rest)-size) {
		return nil, errMalformed
	}
	return rest[size:], nil
}
