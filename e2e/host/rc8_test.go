//go:build unix

package host

import (
	"encoding/json"
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/cordis"
	"dsh-mcp/cordis/webapi"
	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestRealHarness(t *testing.T) {
	t.Parallel()
	h := rig.Start(t, rig.Options{Bundles: []string{probeBundle(t)}, NoEndpoint: true})
	shim := remote{h.URL + "/mcp"}
	paused := shim.ready(t)
	stored := func() string {
		id := shim.start(t, model.Say("stored"))
		shim.ended(t, id)
		// A durable change takes the whole log to disk with it.
		shim.call(t, "SetPermission", id, "read-only", true)
		return id
	}
	coldForShim, coldForWeb := stored(), stored()

	host, err := webapi.Dial(h.URL)
	rig.Must(t, err)
	web := probeOf(t, host)

	// Not even a sidecar that is paused outlives a killed Harness.
	signal(t, paused, syscall.SIGSTOP)
	h.Kill(t)
	awaitExit(t, paused)
	if _, err := host.Describe(t.Context()); !errors.Is(err, cordis.ErrUnreachable) {
		t.Errorf("a call to a dead Harness gave %v", err)
	}
	h.BootOnSamePort(t)
	shim.ready(t)
	web.notice(t, "", `#(kind=="reset")#|1`)

	t.Run("through the shim", func(t *testing.T) {
		contract(t, subject{remote: shim, line: "apiProxy", model: h.Model, cold: coldForShim})
	})
	t.Run("through the web API", func(t *testing.T) {
		contract(t, subject{remote: web, line: "web", model: h.Model, cold: coldForWeb})
	})
	t.Run("web callers at once leave the default model alone", func(t *testing.T) { testDefaultSurvives(t, h, web) })
	t.Run("the activation", func(t *testing.T) {
		rig.Expect(t, shim.ready(t), "activation.home", h.Home, "activation.profile", "web", "activation.harnessPid", h.PID(),
			"activation.config", nil, "activation.bindHost", "127.0.0.1", "trusted", false)
		rig.Expect(t, shim.get(t, "rows").Result, `#(=="@local/dsh-mcp-server")`, "@local/dsh-mcp-server")
		rig.Expect(t, shim.get(t, "signIn").Result, "@this", h.URL+"/")
		rig.Expect(t, shim.call(t, "Describe"), "version", "0.1.0-rc.8")
	})
	t.Run("compaction is no news", func(t *testing.T) {
		id := shim.start(t, model.Repeat(3000, "words "))
		before := shim.ended(t, id)
		rig.Expect(t, shim.call(t, "RunCommand", id, "/compact"), "kind", "success")
		const messages = `#(Type%"*/message")#|#`
		if logged := h.Page(t).History(t, id, "user/message", "assistant/message"); int64(len(logged)) <= before.Get(messages).Int() {
			t.Fatal("the Harness logged no summary")
		}
		rig.Expect(t, shim.ended(t, id), messages, before.Get(messages).Int())
		rig.Expect(t, web.ended(t, id), messages, before.Get(messages).Int())
	})
	t.Run("calls from code, and a lone surrogate", func(t *testing.T) {
		id := shim.call(t, "Create", cordis.NewSession{Cwd: rig.TempDir(t), AgentPreset: "code"}).Get("id").Str
		code := `await tools.bash({command: "echo inner", description: "inner"}); return "half \ud83d"`
		shim.call(t, "Prompt", promptOf(id, model.Script(model.Call("run_code", rig.Object{"code": code, "description": "outer"}))))
		for _, events := range []gjson.Result{shim.ended(t, id), web.ended(t, id)} {
			inner := events.Get(`#(Call.Name=="bash").Call`)
			rig.Expect(t, inner, "Arguments.command", "echo inner")
			rig.Expect(t, events, `#(Result.CallID==`+inner.Get("ID").Raw+`).Result.Text`, "inner\n", `#(Type=="tool/result")#|1.Result.Text`, "half \ufffd")
		}
	})
	t.Run("a reload", func(t *testing.T) {
		id := shim.start(t, model.Escalate("echo granted", "needs more"))
		page := h.Page(t)
		card := page.AwaitCard(t, id)
		testReload(t, shim, id, func() { h.WriteConfig(t, rig.Object{"edited": true}) })
		page.AwaitWithdrawn(t, card)
	})
	t.Run("the line's service goes and comes back", func(t *testing.T) {
		missing := func() gjson.Result { return shim.try(t, "Describe").Get("value.missing") }
		h.WritePatch(t, "- {id: workspace, disabled: true}\n- {id: dsh-mcp-server, config: {edited: true}}\n")
		rig.Await(t, "apiProxy to go", func() bool { return strings.Contains(missing().Raw, "apiProxy") })
		shim.refused(t, cordis.CodeUnavailable, "Sessions")
		h.WriteConfig(t, rig.Object{"edited": true})
		shim.notice(t, "", `#(kind=="reset")#|1`)
		testApproval(t, subject{remote: shim})
	})
}

// testReload reloads the row under a waiting call and an open approval, watching the route.
func testReload(t *testing.T, shim remote, asking string, reload func()) {
	t.Helper()
	key := shim.notice(t, asking, `#(kind=="asked").request.key`).Str
	before := shim.ready(t)
	own, foreign := filepath.Join(rig.TempDir(t), "own.json"), filepath.Join(rig.TempDir(t), "foreign.json")
	rig.WriteFile(t, own, `{"instanceId":`+before.Get("activation.id").Raw+`}`)
	rig.WriteFile(t, foreign, `{"instanceId":"another"}`)
	shim.get(t, "remove="+own)
	shim.get(t, "remove="+foreign)
	waiting := inFlight(t, shim, "wait")

	reload()
	rig.Await(t, "a new activation", func() bool {
		reply := shim.get(t, "state")
		if reply.Status != http.StatusOK {
			expectRetryable(t, reply)
			return false
		}
		return reply.Get("activation.id").Str != before.Get("activation.id").Str
	})
	if reply := <-waiting; reply.Body != "drained, with error <nil>" {
		t.Errorf("the call in flight got %d %q", reply.Status, reply.Body)
	}
	awaitExit(t, before)
	if exists(own) || !exists(foreign) {
		t.Errorf("our file remains: %t; another's remains: %t", exists(own), exists(foreign))
	}
	rig.Expect(t, shim.notice(t, asking, `#(kind=="asked").request`), "key", key)
	shim.call(t, "Answer", cordis.Answer{Key: key, Verdict: cordis.VerdictAllow})
	if text := shim.ended(t, asking).Get(toolText).Str; !strings.HasPrefix(text, "granted") {
		t.Errorf("the approved command gave %q", text)
	}
}

func testDefaultSurvives(t *testing.T, h *rig.Harness, web remote) {
	page := h.Page(t)
	saved := func() gjson.Result {
		return page.Call(t, "settings.describe", nil).Get(`namespaces.#(ns=="agent-default-model")`)
	}
	provider := saved().Get("value.provider").Str
	page.Call(t, "session.selectModel", rig.Object{"sessionId": web.create(t), "provider": provider, "model": "deepseek-v4-flash", "reasoningEffort": "off"})
	before := saved()

	var callers sync.WaitGroup
	for range 4 {
		id := web.create(t)
		host, err := webapi.Dial(h.URL)
		rig.Must(t, err)
		callers.Go(func() {
			if err := host.SelectModel(t.Context(), id, cordis.ModelChoice{Provider: provider, Model: "deepseek-v4-pro"}); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	rig.Expect(t, saved(), "user", json.RawMessage(before.Get("user").Raw), "value.model", "deepseek-v4-flash")
}

func TestWebAPIStaysOnLoopback(t *testing.T) {
	t.Parallel()
	for address, allowed := range map[string]bool{
		"http://LOCALHOST:1/\r\n": true, "http://[::1]:1": true,
		"http://harness.invalid": false, "http://localhost.invalid": false, "http://me@127.0.0.1:1": false, "127.0.0.1:1": false, "": false,
	} {
		// Dial does not connect.
		if _, err := webapi.Dial(address); (err == nil) != allowed {
			t.Errorf("Dial(%q) gave %v", address, err)
		}
	}
}
