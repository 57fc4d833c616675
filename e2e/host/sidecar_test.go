//go:build unix

package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"dsh-mcp/cordis"
)

// activateProbe is the test binary's life as a sidecar. Its row may say where to serve, or to fail.
func activateProbe(ctx context.Context, a *cordis.Activation) error {
	config := struct{ Path, Fail string }{Path: "/mcp"}
	if err := json.Unmarshal(a.Config, &config); err != nil {
		return err
	}
	if config.Fail != "" {
		return errors.New(config.Fail)
	}
	p := &probe{host: a.Host, activation: a, disposed: ctx.Done()}
	// The watch outlasts ctx, so that events can be seen to arrive during the drain.
	if err := a.Host.Watch(context.WithoutCancel(ctx), p.record); err != nil {
		return err
	}
	if err := a.Route(ctx, config.Path, p); err != nil {
		return err
	}
	<-ctx.Done()
	p.draining.Lock()
	return nil
}

// probe offers a Host over HTTP, with some handlers that misbehave. The query names the job.
type probe struct {
	host       cordis.Host
	activation *cordis.Activation
	disposed   <-chan struct{}
	draining   sync.RWMutex
	waiting    atomic.Int64
	// offers maps a session to the function that withdraws its tool.
	offers sync.Map

	// stalled is held while the probe plays a sidecar that takes no notices.
	stalled sync.Mutex
	mu      sync.Mutex
	notices []cordis.Notice
}

func (p *probe) record(notices []cordis.Notice) {
	p.stalled.Lock()
	defer p.stalled.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notices = append(p.notices, notices...)
}

func (p *probe) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	job, argument, _ := strings.Cut(r.URL.RawQuery, "=")
	answer := func(value any) { _ = json.NewEncoder(w).Encode(value) }
	switch job {
	case "host":
		answer(p.invoke(r, argument))
	case "notices":
		answer(p.noticesOf(argument))
	case "state":
		answer(map[string]any{
			"pid": os.Getpid(), "environment": os.Environ(), "argv": os.Args, "waiting": p.waiting.Load(), "goroutines": runtime.NumGoroutine(),
			"activation": p.activation, "host": r.Host, "remoteAddr": r.RemoteAddr, "trusted": cordis.Trusted(r),
		})
	case "rows":
		rows, _ := p.activation.Rows(r.Context())
		answer(rows)
	case "signIn":
		address, _ := p.activation.SignInURL(r.Context(), "http://"+r.Host+"/")
		answer(address)
	case "route":
		answer(errors.Is(p.activation.Route(r.Context(), argument, p), cordis.ErrRouteTaken))
	case "remove":
		answer(p.activation.RemoveOnDispose(r.Context(), argument) == nil)
	case "offer":
		answer(fmt.Sprint(p.offerGuess(r.Context(), argument)))
	case "withdraw":
		withdraw, _ := p.offers.Load(argument)
		withdraw.(context.CancelFunc)()
	case "stall":
		p.stalled.Lock()
	case "resume":
		p.stalled.Unlock()
	case "echo":
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	case "refuse":
		http.Error(w, "refused unread", http.StatusUnauthorized)
	case "nibble":
		_, _ = io.CopyN(io.Discard, r.Body, 100_000)
		http.Error(w, "too large", http.StatusRequestEntityTooLarge)
	case "panic":
		panic("on purpose")
	default:
		p.linger(job, w, r)
	}
}

// linger serves the jobs that last until the client leaves or the row is disposed.
func (p *probe) linger(job string, w http.ResponseWriter, r *http.Request) {
	p.draining.RLock()
	defer p.draining.RUnlock()
	_, _ = io.Copy(io.Discard, r.Body)
	p.waiting.Add(1)
	defer p.waiting.Add(-1)
	switch job {
	case "flood":
		for chunk := make([]byte, 1<<20); ; {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	case "spaces":
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprint(w, " ")
		w.(http.Flusher).Flush()
	case "events":
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = fmt.Fprint(w, ": working\n\n")
		w.(http.Flusher).Flush()
	}
	select {
	case <-r.Context().Done():
	case <-p.disposed:
		_, err := p.host.Archived(r.Context())
		_, _ = fmt.Fprintf(w, "drained, with error %v", err)
	}
}

// invoke calls a method of the Host with the JSON array in the body.
func (p *probe) invoke(r *http.Request, name string) map[string]any {
	var encoded []json.RawMessage
	_ = json.NewDecoder(r.Body).Decode(&encoded)
	method := reflect.ValueOf(p.host).MethodByName(name)
	arguments := []reflect.Value{reflect.ValueOf(r.Context())}
	for i, text := range encoded {
		argument := reflect.New(method.Type().In(i + 1))
		_ = json.Unmarshal(text, argument.Interface())
		arguments = append(arguments, argument.Elem())
	}
	results := method.Call(arguments)
	if err, failed := results[len(results)-1].Interface().(error); failed {
		return map[string]any{"error": err.Error(), "code": cordis.CodeOf(err)}
	}
	return map[string]any{"value": results[0].Interface()}
}

// noticesOf returns a session's notices, and every reset.
func (p *probe) noticesOf(sessionID string) []cordis.Notice {
	p.mu.Lock()
	defer p.mu.Unlock()
	var found []cordis.Notice
	for _, notice := range p.notices {
		if notice.SessionID == sessionID || notice.Kind == cordis.NoticeReset {
			found = append(found, notice)
		}
	}
	return found
}
