// Package dshtools is the vocabulary of /mcp: dsh-mcp-server's tools and resources, and a few of
// our own. It translates arguments and results; the rules are the engine's.
package dshtools

import (
	"cmp"
	"context"
	"slices"
	"time"

	dshmcp "dsh-mcp"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/engine"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

// ServerName is the name by which clients of dsh-mcp-server know the endpoint.
const ServerName = "dsh-mcp-server"

// instructions open with a line that is enough alone, since Codex may show no other.
const instructions = `Hand long jobs to DeepSeek Harness (DSH), a coding agent on this machine: call dsh_run_prompt with a task that stands on its own, then dsh_wait_session for as long as the result says that it runs.

It works in your project unless you give a cwd. Act on status:
- completed: text is the answer. digest shows what really ran, and dsh_get_changes gives the diff.
- timedOut or started: the run goes on. Call dsh_wait_session; do not send the prompt again.
- needsInput: an approval or question is open. pending shows it and note says who can answer.
- cancelled or error: see turnEndReason, error and note.

Follow up in the same context with dsh_continue_session. A timeout or a disconnect never stops a run; dsh_cancel_session does. Pass an idempotencyKey to make a retry safe. For edits, pass worktree: true and a verify command, or use dsh_run_attempts; then take the change with dsh_apply_changes.`

// alwaysLoaded start and follow a job. Claude Code shows its model other tools only after a search.
var alwaysLoaded = []string{"dsh_run_prompt", "dsh_continue_session", "dsh_wait_session"}

// Options are what the tools stand on and report.
type Options struct {
	Engine  *engine.Engine
	Config  *config.Config
	Profile string
	Home    string
	// URL is the endpoint's own address.
	URL       string
	StartedAt time.Time
}

type tools struct {
	Options
	set *toolkit.Set
}

// Offline returns the tool set with nothing behind it, to answer handshakes and lists.
func Offline() *toolkit.Set { return New(Options{Config: &config.Config{}}) }

// New returns the tool set.
func New(options Options) *toolkit.Set {
	t := &tools{Options: options}
	t.set = &toolkit.Set{
		Name: ServerName, Title: "DeepSeek Harness MCP Server", Version: dshmcp.Version(),
		Instructions: cmp.Or(options.Config.Instructions, instructions),
		Tools: []toolkit.Tool{
			t.runPrompt(), t.continueSession(), t.listCommands(), t.runCommand(), t.listSessions(), t.readSession(),
			t.searchSessions(), t.listRequests(), t.answerRequest(), t.waitSession(), t.cancelSession(),
			t.archiveSession(), t.unarchiveSession(), t.listPermissionPresets(), t.listTools(), t.status(), t.whoami(),
			t.listModels(), t.listWorkspaces(), t.getChanges(), t.forkSession(), t.waitAny(), t.runAttempts(), t.listRuns(), t.usage(),
			t.applyChanges(), t.undoChanges(), t.discardWorktrees(),
		},
		Prompts: []toolkit.Prompt{t.reviewPrompt()},
		Tasks:   &toolkit.Tasks{Read: t.readTask, Cancel: t.cancelTask},
		Resources: []toolkit.Resource{
			{
				URI: "dsh://status", Name: "Harness status", Description: "The result of dsh_status.",
				Read: func(ctx context.Context, call *toolkit.Call, _ string) (any, error) {
					return t.serverStatus(ctx, call), nil
				},
			},
			{URI: "dsh://sessions", Name: "Sessions", Description: "The newest 50 sessions that are not archived.", Read: t.sessionsResource},
			{URI: "dsh://session/{sessionId}", Name: "Session transcript", Description: "A session's last 20 messages.", Read: t.sessionResource},
			{URI: "dsh://run/{runId}", Name: "Run", Description: "Whether a run has ended, and its open requests.", Read: t.runResource},
		},
	}
	for i, tool := range t.set.Tools {
		if slices.Contains(alwaysLoaded, tool.Name) {
			t.set.Tools[i].Meta = map[string]any{"anthropic/alwaysLoad": true}
		}
	}
	return t.set
}
