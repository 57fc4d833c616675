package toolkit

import (
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"dsh-mcp/sidecar/internal/auth/access"
)

const (
	// heartbeat is the longest that a call stays silent.
	heartbeat       = 10 * time.Second
	progressBacklog = 32
)

// Call is what a handler knows of its request, beyond the arguments.
type Call struct {
	Caller  access.Caller
	Arrived time.Time

	// CanAsk is set if the client shows forms to its user and will go another round, so that the
	// handler may return an [*AskError].
	CanAsk bool
	// State and Answers are set when the call repeats one that returned an [*AskError]. State is the
	// handler's own; Answers deserve no more trust than arguments.
	State   string
	Answers map[string]Answer
	// CanDefer is set if the client polls tasks; see [Call.Defer].
	CanDefer bool
	// CanWake is set if the bridge can start a turn in the caller's conversation; see [Call.Wake].
	CanWake bool

	task     *Task
	wakes    []Wake
	notes    []string
	progress chan string
}

// Note adds a sentence to the result's note, or to the error. Only the handler's goroutine may call it.
func (c *Call) Note(format string, args ...any) {
	c.notes = append(c.notes, fmt.Sprintf(format, args...))
}

// MetaKeyWake is where a result's _meta has a list of [Wake], for the bridge.
const MetaKeyWake = "dsh-mcp/wake"

// Wake is a run that the bridge is to follow.
type Wake struct {
	SessionID string `json:"sessionId"`
	RunID     string `json:"runId"`
}

// Wake has the bridge tell the caller when all the runs that the call names have ended, or one needs
// input. Call it only if [Call.CanWake].
func (c *Call) Wake(sessionID, runID string) { c.wakes = append(c.wakes, Wake{sessionID, runID}) }

// WantsProgress reports whether [Call.Progress] reaches anybody.
func (c *Call) WantsProgress() bool { return c.progress != nil }

// Progress tells the client what is going on, and is repeated every 10 s until the next. It never
// blocks, and any goroutine may call it; a client that does not keep up misses messages.
func (c *Call) Progress(message string) {
	select {
	case c.progress <- message:
	default:
	}
}

// startProgress sends progress until the function that it returns is called.
func (c *Call) startProgress(token any, send func(*mcp.ProgressNotificationParams)) (stop func()) {
	c.progress = make(chan string, progressBacklog)
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		silence := time.NewTicker(heartbeat)
		defer silence.Stop()
		for count, message := 1.0, "working"; ; count++ {
			select {
			case message = <-c.progress:
				silence.Reset(heartbeat)
			case <-silence.C:
			case <-stopping:
				if len(c.progress) == 0 {
					return
				}
				message = <-c.progress
			}
			send(&mcp.ProgressNotificationParams{ProgressToken: token, Progress: count, Message: message})
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}
