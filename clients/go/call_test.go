package quorate

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	// short is for calls that must time out, and long for those that must not.
	short = 100 * time.Millisecond
	long  = time.Minute
	// echoLen is the length of each message that the fake agent signs.
	echoLen = 8
)

// A fakeAgent "signs" a message by sending it back.
type fakeAgent struct {
	endpoint
	// hold delays each answer for as long as it is locked.
	hold     sync.RWMutex
	accepted atomic.Int32
	requests atomic.Int32
}

func newFakeAgent(t *testing.T) *fakeAgent {
	return &fakeAgent{endpoint: endpoint{t.TempDir() + "/agent", uint32(os.Geteuid())}}
}

// start listens until the test ends or stop is called, which also hangs up on every caller.
func (a *fakeAgent) start(t *testing.T) (stop func()) {
	listener := must(net.Listen("unix", a.address))
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			defer conn.Close()
			a.accepted.Add(1)
			go a.serve(conn)
		}
	}()
	stop = func() { listener.Close(); <-done }
	t.Cleanup(stop)
	return stop
}

func (a *fakeAgent) serve(conn net.Conn) {
	for {
		request, err := readFrame(conn)
		if err != nil {
			return
		}
		a.requests.Add(1)
		a.hold.RLock()
		body := message{answered}.bytes(request[len(request)-echoLen:])
		a.hold.RUnlock()
		conn.Write(append(binary.BigEndian.AppendUint32([]byte{protocolVersion}, uint32(len(body))), body...))
	}
}

func sampleKey(t *testing.T, suffix string, at endpoint, timeout time.Duration) *Key {
	ref := must(parseReference([]byte(sample(t, suffix))))
	ref.endpoint, ref.timeout = at, timeout
	return newKey(ref)
}

// echo makes one call, and checks that the answer is its own.
func echo(key *Key, number int) error {
	sent := binary.BigEndian.AppendUint64(nil, uint64(number))
	got, err := key.Sign(nil, sent, nil)
	if err == nil && !bytes.Equal(got, sent) {
		return fmt.Errorf("call %d got the answer %x", number, got)
	}
	return err
}

func inBackground(key *Key, calls int) <-chan error {
	outcomes := make(chan error, calls)
	for number := range calls {
		go func() { outcomes <- echo(key, number) }()
	}
	return outcomes
}

func (a *fakeAgent) awaitRequests(t *testing.T, count int) {
	for end := time.Now().Add(long); int(a.requests.Load()) < count; time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("only %d of %d requests came", a.requests.Load(), count)
		}
	}
}

func TestACallOutlastsARestart(t *testing.T) {
	agent := newFakeAgent(t)
	wantError(t, echo(sampleKey(t, "-ed25519", agent.endpoint, short), 0), ErrUnreachable, agent.address)

	key, stop := sampleKey(t, "-ed25519", agent.endpoint, long), agent.start(t)
	check(t, echo(key, 1))
	stop()
	stop = agent.start(t)
	check(t, echo(key, 2))

	agent.hold.Lock()
	inFlight := inBackground(key, 1)
	agent.awaitRequests(t, 3)
	stop()
	agent.hold.Unlock()
	time.Sleep(short)
	agent.start(t)
	check(t, <-inFlight)
}

func TestALateAnswerGoesToNoOtherCall(t *testing.T) {
	agent := newFakeAgent(t)
	agent.start(t)
	agent.hold.Lock()
	wantError(t, echo(sampleKey(t, "-ed25519", agent.endpoint, short), 1), ErrTimeout, "within 100ms")
	agent.hold.Unlock()
	check(t, echo(sampleKey(t, "-ed25519", agent.endpoint, long), 2))
}

func TestAnotherUserIsSentNothing(t *testing.T) {
	agent := newFakeAgent(t)
	listener := must(net.Listen("unix", agent.address))
	defer listener.Close()
	key := sampleKey(t, "-ed25519", endpoint{agent.address, agent.uid + 1}, long)
	wantError(t, echo(key, 1), ErrWrongPeer, fmt.Sprintf("served by uid %d, not by uid %d", agent.uid, agent.uid+1))
	if sent := must(io.ReadAll(must(listener.Accept()))); len(sent) > 0 {
		t.Errorf("it was sent %d bytes", len(sent))
	}
}

func TestAConnectionServesOnlyTheUserThatItWasCheckedFor(t *testing.T) {
	agent := newFakeAgent(t)
	agent.start(t)
	check(t, echo(sampleKey(t, "-ed25519", agent.endpoint, long), 1))
	wantError(t, echo(sampleKey(t, "-ed25519", endpoint{agent.address, agent.uid + 1}, long), 2), ErrWrongPeer, "")
}

func TestCallsOverlapUpToTheLimitAndShareConnections(t *testing.T) {
	agent := newFakeAgent(t)
	agent.start(t)
	key := sampleKey(t, "-ed25519", agent.endpoint, long)
	agent.hold.Lock()
	outcomes := inBackground(key, 2*maxCalls)
	agent.awaitRequests(t, maxCalls)
	hurried := *key
	hurried.timeout = short
	wantError(t, echo(&hurried, 0), ErrBusy, "other calls")
	agent.hold.Unlock()
	for range 2 * maxCalls {
		check(t, <-outcomes)
	}
	check(t, echo(sampleKey(t, "-ed25519", agent.endpoint, long), 0))
	if accepted := agent.accepted.Load(); accepted != maxCalls {
		t.Errorf("%d connections were made, want %d", accepted, maxCalls)
	}
}
