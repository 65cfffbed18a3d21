package quorate

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"time"
)

const (
	// maxCalls bounds one key's calls in flight. Each takes a connection, and a flood of handshakes
	// must leave the agent some for other programs.
	maxCalls = 256

	// The pause between two tries to reach an agent that is restarting.
	firstPause = time.Millisecond
	maxPause   = 25 * time.Millisecond
)

// call has the agent do operation, within the reference's timeout. Repeating an operation does no
// harm, so a call outlasts a restart of the agent.
func (k *Key) call(operation message) ([]byte, error) {
	limit := maxOperationLen
	if operation[0] == opEd25519Sign || operation[0] == opHashAndSign {
		// With the few bytes of the operation's other fields.
		limit = maxMessageLen + 16
	}
	if len(operation) > limit {
		return nil, fmt.Errorf("%w: a request of %d bytes is over the limit of %d", ErrBadRequest, len(operation), limit)
	}
	deadline := time.Now().Add(k.timeout)
	if err := k.awaitTurn(); err != nil {
		return nil, err
	}
	defer func() { <-k.calls }()

	if conn := k.agent.take(); conn != nil {
		// The agent may have hung up on an idle connection.
		if result, err := k.exchange(conn, operation, deadline); !mayBeRestart(err) {
			return result, err
		}
	}
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		var result []byte
		conn, err := k.agent.dial(deadline)
		if err == nil {
			result, err = k.exchange(conn, operation, deadline)
		}
		if !mayBeRestart(err) || time.Until(deadline) <= 2*pause {
			return result, err
		}
		time.Sleep(pause)
	}
}

// awaitTurn waits for half of the timeout at most. Otherwise each call of a long queue would start
// with no time left, and none would succeed.
func (k *Key) awaitTurn() error {
	select {
	case k.calls <- struct{}{}:
		return nil
	case <-time.After(k.timeout / 2):
		return fmt.Errorf("%w: %d other calls are waiting for the agent", ErrBusy, maxCalls)
	}
}

// exchange sends one request and reads its response. It then keeps or closes conn.
func (k *Key) exchange(conn *net.UnixConn, operation message, deadline time.Time) ([]byte, error) {
	// The agent gives up first, so that the caller learns why.
	frame := k.requestFrame(operation, max(0, time.Until(deadline)/10*9))
	body, err := roundTrip(conn, frame, deadline)
	if err == nil {
		k.agent.keep(conn)
		return parseResponse(body)
	}
	// A late answer may be on its way, which the next call would take for its own.
	conn.Close()
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, fmt.Errorf("%w within %v", ErrTimeout, k.timeout)
	case mayBeRestart(err):
		return nil, fmt.Errorf("%w: it hung up: %w", ErrUnreachable, err)
	default:
		return nil, err
	}
}

func roundTrip(conn *net.UnixConn, frame []byte, deadline time.Time) ([]byte, error) {
	if err := conn.SetDeadline(deadline); err != nil {
		return nil, err
	}
	if _, err := conn.Write(frame); err != nil {
		return nil, err
	}
	return readFrame(conn)
}

// signsOfRestart are what a socket reports between an agent's stop and its next start, and
// EAGAIN, which stands for a full backlog.
var signsOfRestart = []error{
	io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE,
	syscall.ECONNREFUSED, syscall.ENOENT, syscall.EAGAIN,
}

func mayBeRestart(err error) bool {
	return slices.ContainsFunc(signsOfRestart, func(sign error) bool { return errors.Is(err, sign) })
}
