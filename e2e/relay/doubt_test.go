//go:build unix

package relay_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync/atomic"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// lossyLink stands between standalone mode and the Harness, and loses one prompt or its reply when told to.
type lossyLink struct {
	harness               *httputil.ReverseProxy
	losePrompt, loseReply atomic.Bool
}

func (l *lossyLink) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch isPrompt := r.URL.Path == "/api/session.prompt"; {
	case isPrompt && l.loseReply.Swap(false):
		l.harness.ServeHTTP(httptest.NewRecorder(), r)
		fallthrough
	case isPrompt && l.losePrompt.Swap(false):
		w.WriteHeader(http.StatusBadGateway)
	default:
		l.harness.ServeHTTP(w, r)
	}
}

func testDoubt(t *testing.T, h *rig.Harness) {
	target, err := url.Parse(h.URL)
	rig.Must(t, err)
	link := &lossyLink{harness: httputil.NewSingleHostReverseProxy(target)}
	front := httptest.NewServer(link)
	t.Cleanup(front.Close)
	u := user{h: h, dir: register(t, h), Client: serve(t, h.Command(t, "standalone"),
		"DSH_RELAY_HOST_URL="+front.URL, "DSH_RELAY_STATE_FILE="+filepath.Join(rig.TempDir(t), "state.json")).Client}
	operationOf := func(result rig.Result) rig.Result {
		return u.Call(t, "reconcile_operation", rig.Object{"operationId": result.Get("operationId").Str})
	}

	link.loseReply.Store(true)
	run, gate := u.hold(t)
	rig.Contains(t, u.awaitField(t, run, "promptAdmission", "accepted").Get("warnings").Raw, "did not confirm")
	rig.Expect(t, operationOf(run), "operation.state", "reconciled", "run.status", "running")
	link.loseReply.Store(true)
	rig.Expect(t, operationOf(u.Call(t, "steer_run", of(run, "task", model.Script(model.Say("Steered."))))), "operation.state", "reconciled")

	request := with(u.task(model.Say("At last.")), "idempotencyKey", "lost")
	link.losePrompt.Store(true)
	lost := u.start(t, request)
	rig.Expect(t, lost, "status", "running", "promptAdmission", "unknown")
	rig.Expect(t, operationOf(lost), "operation.state", "unknown")

	steer := of(run, "task", model.Script(model.Say("Steered at last.")), "idempotencyKey", "lost steer")
	link.losePrompt.Store(true)
	rig.Contains(t, u.refuses(t, "INVALID_STATE", "steer_run", steer).Text, "never got")
	rig.Expect(t, u.Call(t, "steer_run", steer), "durable", true, "replayed", nil)
	gate.Release()
	rig.Contains(t, u.ended(t, run).Get("assistantText").Str, "Steered at last.")
	wantPrompts(t, h, sessionOf(run), 3)

	lost = u.ended(t, lost)
	rig.Expect(t, lost, "status", "failed", "promptAdmission", "rejected")
	rig.Contains(t, lost.Get("error").Str, "PROMPT_LOST: ")
	rig.Expect(t, u.complete(t, "start_run", request), "status", "succeeded", "assistantText", "At last.")
}
