package selftest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/client/link"
)

// patience is how long a boot or a check may take.
const patience = 2 * time.Minute

// Names lists the checks in the order in which they run.
func Names() []string {
	names := make([]string, len(checks))
	for i, c := range checks {
		names[i] = c.name
	}
	return names
}

// Version returns the Harness's version, or "unknown".
func (h *Harness) Version(ctx context.Context) string {
	if status, _ := h.call(ctx, "dsh_status", nil); status.Get("harnessVersion").Str != "" {
		return status.Get("harnessVersion").Str
	}
	return "unknown"
}

// Check runs one of [Names]. It returns what was promised, and how the promise was broken.
func (h *Harness) Check(ctx context.Context, name string) (promise string, broken error) {
	c := checks[slices.Index(Names(), name)]
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	t := &trial{Harness: h, ctx: ctx, dir: filepath.Join(h.root, name), gate: h.model.Gate(name)}
	defer t.gate.Release()
	if t.err = os.Mkdir(t.dir, 0o700); t.err == nil {
		c.run(t)
	}
	if t.err != nil {
		broken = errors.New(textcut.Ellipsis(h.hidePaths(t.err.Error()), 300))
	}
	return c.promise, broken
}

func (h *Harness) call(ctx context.Context, tool string, args link.Args) (gjson.Result, error) {
	result, err := h.client.Do(ctx, link.Call{Tool: tool, Args: args, Repeatable: tool == "dsh_wait_session"})
	return gjson.ParseBytes(result), err
}

// trial is one check under way, in a folder of its own. After its first failure every step does
// nothing, so that a check reads as a list of steps.
type trial struct {
	*Harness
	ctx  context.Context
	dir  string
	gate *model.Gate
	err  error
}

func (t *trial) require(holds bool, format string, args ...any) {
	if t.err == nil && !holds {
		t.err = fmt.Errorf(format, args...)
	}
}

func (t *trial) do(tool string, args link.Args) (result gjson.Result) {
	if t.err == nil {
		var err error
		result, err = t.call(t.ctx, tool, args)
		t.require(err == nil, "%s failed: %v", tool, err)
	}
	return result
}

// start starts a run in a new session, and does not wait.
func (t *trial) start(more link.Args, steps ...model.Step) gjson.Result {
	args := link.Args{"prompt": model.Script(steps...), "cwd": t.dir, "wait": false, "permissionPreset": "workspace-write"}
	maps.Copy(args, more)
	return t.do("dsh_run_prompt", args)
}

func (t *trial) followUp(run gjson.Result, steps ...model.Step) gjson.Result {
	return t.do("dsh_continue_session", link.Args{"sessionId": run.Get("sessionId").Str, "prompt": model.Script(steps...), "wait": false})
}

// await waits for a run, which must come to this status with text that ends in this answer.
func (t *trial) await(run gjson.Result, status, answer string) gjson.Result {
	result := t.do("dsh_wait_session", link.Args{
		"sessionId": run.Get("sessionId").Str, "runId": run.Get("runId").Str, "timeoutMs": (patience / 2).Milliseconds(),
	})
	got, text := result.Get("status").Str, result.Get("text").Str
	t.require(got == status, "the status is %s, not %s. %s", got, status, result.Get("note").Str)
	t.require(strings.HasSuffix(text, answer), "the answer is %q, not %q", text, answer)
	return result
}

func (t *trial) awaitGate() {
	if t.err == nil {
		t.require(until(t.ctx, func() bool { return len(t.gate.Arrived()) > 0 }) == nil, "the Harness never called the model")
	}
}

func (t *trial) exists(name string) bool {
	_, err := os.Stat(filepath.Join(t.dir, name))
	return err == nil
}

// shell runs a command that is the same in bash and PowerShell.
func shell(command string, more link.Args) model.Step {
	tool, args := "bash", link.Args{"command": command, "description": "Run a command"}
	if runtime.GOOS == "windows" {
		tool = "pwsh"
	}
	maps.Copy(args, more)
	return model.Call(tool, args)
}
