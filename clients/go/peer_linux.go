package quorate

import (
	"errors"
	"net"
	"syscall"
)

// peerUID returns the user who listens at the other end, as the kernel names it.
func peerUID(conn *net.UnixConn) (uint32, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *syscall.Ucred
	closed := raw.Control(func(fd uintptr) {
		peer, err = syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	})
	if err := errors.Join(closed, err); err != nil {
		return 0, err
	}
	return peer.Uid, nil
}
