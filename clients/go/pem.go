package quorate

import (
	"bytes"
	"encoding/pem"
	"errors"
)

// pemBlocks returns every block of a file, however its lines are ended or indented. Half a block
// is an error, or a chain could lose a certificate unnoticed.
func pemBlocks(text []byte) ([]*pem.Block, error) {
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("the file is binary or UTF-16; save it as PEM in UTF-8")
	}
	tidy := make([]byte, 0, len(text)+1)
	for _, line := range bytes.FieldsFunc(text, func(r rune) bool { return r == '\r' || r == '\n' }) {
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
		if len(line) > 0 && line[0] != '#' {
			tidy = append(append(tidy, line...), '\n')
		}
	}
	var blocks []*pem.Block
	for block, rest := pem.Decode(tidy); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	for _, mark := range []string{"-----BEGIN ", "-----END "} {
		if bytes.Count(tidy, []byte(mark)) != len(blocks) {
			return nil, errors.New("a PEM block is damaged or cut short")
		}
	}
	return blocks, nil
}
