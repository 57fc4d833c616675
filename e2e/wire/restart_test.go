package wire_test

import (
	"net/http"
	"testing"

	"dsh-mcp/e2e/internal/rig"
)

// One Harness serves both parts, since a boot is dear.
func TestOverARestart(t *testing.T) {
	t.Parallel()
	h := rig.Start(t, rig.Options{})
	// As with Node's fetch, all have one User-Agent, and name themselves only in initialize.
	greet := func(name string) string {
		reply := h.MCP(t).With("User-Agent", "node").RPC(t, "initialize", rig.Object{"clientInfo": rig.Object{"name": name, "version": "2.1"}})
		return reply.Header.Get("Mcp-Session-Id")
	}
	as := func(id string) rig.Client { return h.MCP(t).With("User-Agent", "node").With("Mcp-Session-Id", id) }
	greeted, sessions := map[string]string{}, map[string]string{}
	names := []string{"Alpha", "助手", "编辑器"}
	for _, name := range names {
		greeted[name] = greet(name)
	}
	for _, name := range names {
		sessions[name] = as(greeted[name]).Call(t, "dsh_run_prompt", rig.Object{"prompt": "hello"}).Get("sessionId").Str
	}
	rig.Expect(t, as("").Call(t, "dsh_whoami", nil), "client.name", "编辑器", "client.source", "initialize-cache")

	h.Stop(t)
	h.WriteConfig(t, rig.Object{"rateLimitPerMinute": 4, "maxBodyBytes": 2000, "relay": rig.Object{"rateLimitPerMinute": 4}})
	h.Boot(t)

	t.Run("each client keeps its name and its sessions", func(t *testing.T) {
		for _, name := range names {
			rig.Expect(t, as(greeted[name]).Call(t, "dsh_whoami", nil),
				"client.name", name, "client.version", "2.1", "ownedSessions.#.sessionId", []string{sessions[name]})
		}
	})
	t.Run("the configured limits hold for each caller", func(t *testing.T) {
		for setting, client := range map[string]rig.Client{"raise rateLimitPerMinute": h.MCP(t), "raise relay.rateLimitPerMinute": relayClient(t, h)} {
			named := func(name string) rig.Client { return client.Named(name).With("X-DSH-Relay-Principal", name) }
			for range 4 {
				wantReply(t, named("busy").Post(t, ping), 200)
			}
			var refusal rig.Reply
			rig.Await(t, "the rate to be passed", func() bool {
				refusal = named("busy").Post(t, ping)
				return refusal.Status != http.StatusOK
			})
			wantReply(t, refusal, 429, "more than 4 requests a minute", setting)
			rig.Equal(t, refusal.Header.Get("Retry-After"), "1")
			wantReply(t, named("quiet").Post(t, ping), 200)
		}
		wantReply(t, h.MCP(t).RPC(t, "ping", rig.Object{"filler": make([]int, 1000)}), 413, "2000 bytes", "maxBodyBytes")
	})
}
