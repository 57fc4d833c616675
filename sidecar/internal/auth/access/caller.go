// Package access says who a caller is and how far it may go.
package access

import (
	"context"
	"time"

	"dsh-mcp/cordis"
)

// How a caller's name became known.
const (
	SourceToken           = "token"
	SourceHeader          = "header"
	SourceInitialize      = "initialize"
	SourceInitializeCache = "initialize-cache"
	SourceUserAgent       = "user-agent"
	SourcePeer            = "peer"
)

// Caller is whoever sent a request.
type Caller struct {
	// ID is what sessions are owned by; see [Named].
	ID        string
	Name      string
	Version   string
	Source    string
	UserAgent string
	// Policy, if set, has the further rules of the caller's route.
	Policy Policy
	// ByPerson means that a person has decided in the client's form, whom only the token's limits bind.
	ByPerson bool
	// Limits is nil for the holder of the main token. A limited caller sees only its own sessions.
	Limits *Limits

	// Project is the folder that the client has open, with links resolved, or "" if it tells none.
	Project string
	// Sandbox is nil unless the client says that it runs in one.
	Sandbox *Sandbox
	// CallLimit is how long the client waits for a call, or zero if it has not said.
	CallLimit time.Duration
}

// Sandbox is what a client may do by itself, which bounds what it may delegate.
type Sandbox struct {
	// Mode is [ReadOnly] or [WorkspaceWrite].
	Mode string
	// Writable are the folders that it may write in, except for the Protected ones inside them.
	Writable, Protected []string
}

// MayWrite reports whether the client may write in a resolved directory. With no sandbox it may.
func (s *Sandbox) MayWrite(dir string) bool {
	return s == nil || s.Mode == WorkspaceWrite && Within(dir, s.Writable) && !Within(dir, s.Protected)
}

// Limits confine the holder of a client token.
type Limits struct {
	// MaxPermission is the widest permission preset; empty allows any.
	MaxPermission string `json:"maxPermission,omitempty"`
	// Roots are the directories that its sessions must lie in; none allows any.
	Roots []string `json:"roots,omitempty"`
	// MaxTurns, if positive, is how many turns it may have at once. One more is refused, not queued.
	MaxTurns int `json:"maxTurns,omitempty"`
	// PromptsOnly forbids slash commands, worktrees and answering requests.
	PromptsOnly bool `json:"promptsOnly,omitempty"`
}

// SelfcheckID is the caller that stands for the Harness's own models.
const SelfcheckID = "dsh-selfcheck"

// Selfcheck returns the caller for a Harness that consumes its own endpoint. Any of its agents
// may be calling, so it can raise nothing.
func Selfcheck() Caller {
	caller := Named(SelfcheckID, "", SourceToken)
	caller.Limits = &Limits{MaxPermission: ReadOnly, MaxTurns: 2, PromptsOnly: true}
	return caller
}

// Policy is a route's own rules.
type Policy interface {
	// MayDrive refuses to set a session to work that the route would not have started.
	MayDrive(ctx context.Context, session cordis.Header) error
}
