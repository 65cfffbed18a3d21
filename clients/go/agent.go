package quorate

import (
	"fmt"
	"net"
	"sync"
	"time"
)

// maxIdle is how many connections to one agent are kept between calls.
const maxIdle = maxCalls

// An endpoint is where an agent listens, and as whom. Anyone can bind a free address, so a token
// goes only to this user.
type endpoint struct {
	address string
	uid     uint32
}

// An agent is the idle connections to one endpoint.
type agent struct {
	endpoint
	mu   sync.Mutex
	idle []*net.UnixConn
}

// agents maps an endpoint to its *agent. All keys share them, so that a server which loads its
// keys again leaves no connection behind.
var agents sync.Map

func agentAt(at endpoint) *agent {
	shared, _ := agents.LoadOrStore(at, &agent{endpoint: at})
	return shared.(*agent)
}

// dial connects, and makes sure of who listens.
func (a *agent) dial(deadline time.Time) (*net.UnixConn, error) {
	dialer := net.Dialer{Deadline: deadline}
	dialed, err := dialer.Dial("unix", a.address)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	conn := dialed.(*net.UnixConn)
	uid, err := peerUID(conn)
	if err == nil && uid != a.uid {
		err = fmt.Errorf("%w: %q is served by uid %d, not by uid %d", ErrWrongPeer, a.address, uid, a.uid)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// take returns the connection that was used last, or nil.
func (a *agent) take() *net.UnixConn {
	a.mu.Lock()
	defer a.mu.Unlock()
	last := len(a.idle) - 1
	if last < 0 {
		return nil
	}
	conn := a.idle[last]
	a.idle = a.idle[:last]
	return conn
}

func (a *agent) keep(conn *net.UnixConn) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.idle) < maxIdle {
		a.idle = append(a.idle, conn)
	} else {
		conn.Close()
	}
}
