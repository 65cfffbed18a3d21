package quorate

import "errors"

// The errors that a caller may want to tell apart, with [errors.Is].
var (
	// ErrNotReference means that the file holds something else, such as an ordinary key.
	ErrNotReference = errors.New("not a reference file")
	// ErrUnreachable means that no agent took the call within the reference's timeout.
	ErrUnreachable = errors.New("cannot reach the agent")
	// ErrWrongPeer means that another user listens at the agent's address. It was sent nothing.
	ErrWrongPeer = errors.New("the socket is not the agent's")
	// ErrTimeout means that the agent took the call, and was silent until the reference's timeout.
	ErrTimeout = errors.New("the agent did not answer")

	// ErrDenied means that the token was revoked, or that the key or the agent's grant does not
	// allow the operation. For a restricted grant, the error's text has the rule that was broken.
	ErrDenied = errors.New("denied")
	// ErrUnknownKey means that the key was deleted, or that its name is now another key's.
	ErrUnknownKey = errors.New("unknown key")
	// ErrBadRequest means that the input does not fit the key.
	ErrBadRequest = errors.New("bad request")
	// ErrBusy means that a queue is full, or that a rate limit is reached.
	ErrBusy = errors.New("busy")
	// ErrUnavailable means that too few nodes answered.
	ErrUnavailable = errors.New("unavailable")
)

// A refusal is the agent's reason for not doing what was asked.
type refusal struct {
	// kind is nil if callers have no name for it.
	kind    error
	message string
}

func (r *refusal) Error() string { return r.message }
func (r *refusal) Unwrap() error { return r.kind }
