package main

import (
	"math"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

// host is a Harness with the probe of probe.mjs.
type host struct {
	*rig.Harness
	t       rig.T
	bundled bool

	page       *rig.Page
	probe, mcp rig.Client
	sidecarPID int
	// origin is the zero of the probe's clock, on ours.
	origin time.Time
}

func (h *host) boot() {
	h.Boot(h.t)
	h.page, h.probe = h.Page(h.t), rig.NewClient(h.URL, "")
	if h.bundled {
		h.mcp, h.sidecarPID = h.MCP(h.t).Named("bench"), int(h.Endpoint(h.t).Get("sidecarPid").Int())
	}
	// The quickest exchange bounds the error best. Both clocks are the system's monotonic one.
	quickest := time.Duration(math.MaxInt64)
	for range 200 {
		sent := time.Now()
		now := h.probe.At("/bench/clock").Post(h.t, "{}")
		if took := time.Since(sent); took < quickest {
			quickest, h.origin = took, sent.Add(took/2-milliseconds(now.Result))
		}
	}
}

func milliseconds(value gjson.Result) time.Duration {
	return time.Duration(value.Float() * float64(time.Millisecond))
}

// turnEnd waits for a session's first turn to complete, and returns when its turn/end was logged.
func (h *host) turnEnd(sessionID string) time.Time {
	end := h.probe.At("/bench/ended").Post(h.t, `{"sessionId":"`+sessionID+`"}`)
	if end.Get("reason").Str != "completed" {
		h.t.Fatalf("the turn did not complete: %s", end.Body)
	}
	return h.origin.Add(milliseconds(end.Get("at")))
}

// startNatively sends a prompt to a new session through the Harness's own web API.
func (h *host) startNatively(place rig.Object, prompt string) (sessionID string) {
	sessionID = h.page.Call(h.t, "session.create", place).Get("sessionId").Str
	h.page.Prompt(h.t, sessionID, prompt)
	return sessionID
}

// nativeTurn returns the time from the first request to turn/end.
func (h *host) nativeTurn(place rig.Object, prompt string) time.Duration {
	began := time.Now()
	return h.turnEnd(h.startNatively(place, prompt)).Sub(began)
}

// runPrompt runs a turn in a new session through /mcp.
func (h *host) runPrompt(cwd, prompt string) rig.Result {
	result := h.mcp.Call(h.t, "dsh_run_prompt", rig.Object{"prompt": prompt, "cwd": cwd})
	if result.Get("status").Str != "completed" || result.Get("text").Str == "" {
		h.t.Fatalf("the run did not complete: %s", result.Text)
	}
	return result
}

// call returns a sampler of one tool call. check sees each result after the clock has stopped.
func (h *host) call(tool string, arguments rig.Object, check func(gjson.Result) bool) sampler {
	body := rig.Request("tools/call", rig.Object{"name": tool, "arguments": arguments})
	return func() time.Duration {
		began := time.Now()
		reply := h.mcp.Post(h.t, body)
		took := time.Since(began)
		if !check(reply.Get("result.structuredContent")) {
			h.t.Fatalf("%s %v gave a wrong answer: %.2000s", tool, arguments, reply.Body)
		}
		return took
	}
}

// cheapCall is the unit of the rows that count in calls. It asks nothing of the Harness.
func (h *host) cheapCall() sampler {
	return h.call("dsh_whoami", rig.Object{"limit": 0}, func(result gjson.Result) bool { return result.Get("client.name").Str == "bench" })
}

func (h *host) relay() rig.Client {
	descriptor := gjson.Parse(rig.ReadFile(h.t, filepath.Join(h.Home, "plugins", "dsh-relay", h.Profile, "relay-endpoint.json")))
	token := strings.TrimSpace(rig.ReadFile(h.t, descriptor.Get("tokenFilePath").Str))
	return rig.NewClient(descriptor.Get("mcpUrl").Str, token).With("X-Dsh-Relay-Principal", "bench")
}

// workspace registers a directory with the Harness, and returns its id.
func (h *host) workspace(dir string) string {
	return h.page.Call(h.t, "workspace.create", rig.Object{"path": dir}).Get("workspace.workspaceId").Str
}

// indexed returns how many sessions the search index has.
func (h *host) indexed() int {
	return int(h.mcp.At("/mcp/admin").Call(h.t, "health", nil).Get("index.sessions").Int())
}
