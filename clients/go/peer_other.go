//go:build !linux

package quorate

import (
	"errors"
	"fmt"
	"net"
)

// peerUID always fails. It is here so that programs which import this package build elsewhere too.
func peerUID(*net.UnixConn) (uint32, error) {
	return 0, fmt.Errorf("%w: the agent runs only on Linux", errors.ErrUnsupported)
}
