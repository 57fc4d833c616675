package engine

import (
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/store"
)

// Observer hears what happens to runs, on the engine's goroutines. It must return quickly.
type Observer interface {
	// RunChanged gets a run that has stalled, recovered or ended.
	RunChanged(Report)
	// RequestOpened gets a request and the active run that it holds up.
	RequestOpened(store.Run, Pending)
	// RequestClosed follows RequestOpened. The outcome is empty if we lost track of the request.
	RequestClosed(run store.Run, request Pending, outcome string)
}

func (e *Engine) tell(runID string) {
	if e.observer == nil {
		return
	}
	f, err := e.followerOf(e.life, runID)
	if err != nil {
		return
	}
	if report, err := e.waitOnRun(e.life, access.Caller{}, f, nil, Wait{}); err == nil && report.SessionID != "" {
		e.observer.RunChanged(report)
	}
}

// Sees reports whether a caller may be told about a session.
func (e *Engine) Sees(caller access.Caller, sessionID string) bool {
	_, err := e.authorize(e.life, caller, sessionID)
	return err == nil
}
