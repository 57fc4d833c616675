//go:build unix

package cli_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// TestThroughOutages keeps one bridge and one proxy open while a Harness of its own comes and
// goes. Its steps are in order, to share the boots.
func TestThroughOutages(t *testing.T) {
	t.Parallel()
	h := rig.New(t, rig.Options{})
	b, proxy := startBridge(t, h), startBridge(t, h, "--relay")
	status := func(t *testing.T) string { return b.call(t, "dsh_status", nil).Raw }
	var offlineTools, proxyTools string
	proxyLists := func(t *testing.T, announced int, up bool) {
		rig.Await(t, "the proxy's announcement", func() bool { return len(proxy.messages(listChanged)) > announced })
		rig.Await(t, "the proxy's doctor", func() bool { return proxy.call(t, "doctor", nil).Get("result.structuredContent.ok").Bool() == up })
		rig.Equal(t, proxy.tools(t).Raw, proxyTools)
	}
	step := func(name string, body func(t *testing.T)) {
		if !t.Run(name, body) {
			t.FailNow()
		}
	}

	step("before the first boot", func(t *testing.T) {
		rig.Equal(t, b.greet(t, "patient").Get("serverInfo.name").Str, "dsh-mcp-server")
		offlineTools = b.tools(t).Raw
		rig.Contains(t, offlineTools, `"dsh_run_prompt"`)
		rig.Contains(t, status(t), "-32000", "not running")

		proxy.greet(t, "patient")
		proxyTools = proxy.tools(t).Raw
		rig.Contains(t, proxyTools, `"start_run"`)
		rig.Equal(t, proxy.call(t, "doctor", nil).Get("result.structuredContent.[ok,errorCode]").Raw, `[false,"STATUS_MISSING"]`)
		rig.Equal(t, proxy.call(t, "list_runs", nil).Get("result.[isError,structuredContent.code,structuredContent.reasonCode]").Raw,
			`[true,"RELAY_ROUTE_UNAVAILABLE","STATUS_MISSING"]`)

		rig.Contains(t, expectJSON(t, h, 3, "run", "x").Get("error").Str, "start the Harness")
		rig.Equal(t, verdicts(t, h), "endpoint:fail client:hint")
		rig.Contains(t, expect(t, h, 1, "doctor").Stdout, "restart it if the bundle is new")
	})

	h.Boot(t)
	step("once it is up", func(t *testing.T) {
		proxyLists(t, 0, true)
		rig.Equal(t, b.caller(t), "patient 1.2")
		rig.Equal(t, b.tools(t).Raw, offlineTools)
	})

	step("only the page can answer", func(t *testing.T) {
		page, task := h.Page(t), model.Script(model.Escalate("true", "to test"), model.Say("granted"))
		rig.Contains(t, expect(t, h, 4, "run", task).Stderr, "Harness's page")
		run := startOnTerminal(t, h.Command(t, "run", task))
		run.stdout.await(t, "Harness's page")
		page.Decide(t, page.AwaitCard(t, sessionPattern.FindString(run.stdout.String())), true)
		run.wantExit(t, 0)
	})

	step("a sidecar restart and a config reload", func(t *testing.T) {
		watch := start(t, h.Command(t, "sessions", "--watch", "--owner", "latecomer"))
		watch.stdout.await(t, "SESSION")
		typed, bridged := h.Gate(t), h.Gate(t)
		run := start(t, h.Command(t, "run", model.Script(typed.Hold(), model.Say("rode it out"))))
		unkeyed := b.beginCall(t, "dsh_run_prompt", rig.Object{"prompt": model.Script(bridged.Hold())})
		session := typed.Await(t)
		bridged.Await(t)
		run.stderr.await(t, session)

		killSidecar(t, h)
		rig.Contains(t, b.response(t, unkeyed).Get("error.message").Str, "may have been carried out")
		oldToken := h.Endpoint(t).Get("token").Str
		rig.Equal(t, h.Reconfigure(t, rig.Object{"instructions": "Be brief.", "maxConcurentTurns": 3, "token": "another"}).Get("token").Str != oldToken, true)
		typed.Release()
		run.wantExit(t, 0)
		rig.Equal(t, run.stdout.String(), "rode it out\n")
		rig.Equal(t, len(typed.Arrived())+len(bridged.Arrived()), 2)
		rig.Contains(t, status(t), "dshVersion")
		// The bridge answers a handshake itself if the Harness is slow to.
		late := startBridge(t, h)
		rig.Await(t, "the new instructions", func() bool { return late.greet(t, "late").Get("instructions").Str == "Be brief." })
		watch.stdout.await(t, expectJSON(t, h, 0, "run", "--client", "latecomer", "hello").Get("sessionId").Str)
	})

	step("the doctor sees a loose file and a misspelt key", func(t *testing.T) {
		rig.Must(t, os.Chmod(h.EndpointFile(), 0o644))
		rig.Equal(t, verdicts(t, h), "endpoint:fail config:hint client:hint")
	})

	cutOff := h.Gate(t)
	resumable := strings.TrimSpace(expect(t, h, 0, "run", "--detach", "--resume",
		model.Script(cutOff.Hold(), model.NextTurn(), model.Say("Carried on."))).Stdout)
	cutOff.Await(t)
	h.Kill(t)
	var strangerAsked atomic.Int32
	stranger := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strangerAsked.Add(1) }))
	rig.Must(t, stranger.Listener.Close())
	var err error
	stranger.Listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp", strings.TrimPrefix(h.URL, "http://"))
	rig.Must(t, err)
	stranger.Start()
	defer stranger.Close()

	step("a stranger on a dead Harness's port gets no token", func(t *testing.T) {
		rig.Contains(t, status(t), "not running")
		rig.Equal(t, b.tools(t).Raw, offlineTools)
		rig.Contains(t, proxy.call(t, "list_runs", nil).Raw, "RELAY_ROUTE_UNAVAILABLE")
		rig.Contains(t, expect(t, h, 3, "sessions").Stderr, "not running")
		rig.Equal(t, strangerAsked.Load(), 0)
	})

	announced := len(proxy.messages(listChanged))
	h.Boot(t)
	step("a new port and token", func(t *testing.T) {
		rig.Contains(t, status(t), h.URL)
		proxyLists(t, announced, true)
		rig.Equal(t, proxy.call(t, "list_runs", nil).Get("result.structuredContent.runs").IsArray(), true)
	})

	step("a run with --resume has carried on", func(t *testing.T) {
		rig.Equal(t, expect(t, h, 0, "wait", resumable).Stdout, "Carried on.\n")
	})

	t.Run("the doctor sees", func(t *testing.T) { breakEachLink(t, h) })
}
