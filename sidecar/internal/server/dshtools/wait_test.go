package dshtools

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

func TestHowLongAWaitLasts(t *testing.T) {
	const long, shortWait = 30 * time.Minute, 45 * time.Second
	for name, c := range map[string]struct {
		caller     access.Caller
		configured bool
		timeoutMs  int64
		want       time.Duration
	}{
		"a program of one's own":  {caller: access.Caller{Name: "ci", UserAgent: "node"}, want: long},
		"Claude Code":             {caller: access.Caller{Name: "claude-code", UserAgent: "node"}, want: 24 * time.Hour},
		"by the client's timeout": {caller: access.Caller{Name: "codex", CallLimit: time.Hour}, want: time.Hour - 15*time.Second},
		"never past that":         {caller: access.Caller{CallLimit: time.Minute}, configured: true, timeoutMs: 90_000, want: shortWait},
		"by name":                 {caller: access.Caller{Name: "claude-ai"}, want: shortWait},
		"by User-Agent":           {caller: access.Caller{Name: "reviewer", UserAgent: "Cursor/1.0"}, want: shortWait},
		"by the bridge's client":  {caller: access.Caller{Name: "mine", UserAgent: "claude-ai@0.1.0"}, want: shortWait},
		"by the bridge's parent":  {caller: access.Caller{Name: "mine", UserAgent: "stdio:codex"}, want: shortWait},
		"the selfcheck":           {caller: access.Selfcheck(), want: shortWait},
		"the setting wins":        {caller: access.Caller{Name: "claude-ai"}, configured: true, want: long},
		"the argument wins":       {caller: access.Caller{Name: "claude-ai"}, configured: true, timeoutMs: 60_000, want: time.Minute},
	} {
		var set tools
		set.Config = &config.Config{TurnTimeout: long, TurnTimeoutSet: c.configured}
		call := &toolkit.Call{Caller: c.caller, Arrived: time.Now()}
		if got := set.waitFor(call, waitOptions{TimeoutMs: c.timeoutMs}).Until.Sub(call.Arrived); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

// largeResult has more of everything than a page holds.
func largeResult(output string) WaitResult {
	digest := &fold.Digest{Omitted: map[string]int{"commands": 5}}
	for i := range 40 {
		digest.FilesChanged = append(digest.FilesChanged, fmt.Sprint("some/long/directory/file", i))
		digest.Commands = append(digest.Commands, fold.Command{Command: fmt.Sprint(strings.Repeat("中", 150), i), Output: strings.Repeat("\x1b", 100)})
		digest.Decisions = append(digest.Decisions, fold.Decision{Request: strings.Repeat("x", 200)})
	}
	return WaitResult{turnResult: turnResult{
		SessionID: "session-" + uuid.NewString(), Status: StatusCompleted, Text: strings.Repeat("中\"\n", pageBytes) + "end",
		Output: json.RawMessage(output), Digest: digest, Verify: &CommandResult{Output: strings.Repeat("x", 4000)},
	}}
}

func TestAResultFitsItsCallersPage(t *testing.T) {
	small, large := `"`+strings.Repeat("x", 5000)+`"`, `"`+strings.Repeat("x", 60_000)+`"`
	for name, limit := range map[string]int{"claude-code": 24_000, "codex-mcp-client": 10_000} {
		for _, output := range []string{small, large} {
			result := largeResult(output)
			whole := result.Digest
			result.fit(pageSize(access.Caller{Name: name}))
			if size := encodedSize(result); size > limit || size < limit*3/4 || !result.Truncated || !strings.HasSuffix(result.Text, "\nend") {
				t.Errorf("%s gets %d bytes, with %d of text", name, size, len(result.Text))
			}
			if result.OutputOmitted != (output == large) || result.OutputOmitted != (string(result.Output) != output) ||
				result.OutputOmitted != strings.Contains(result.Note, "output is too large") {
				t.Errorf("%s gets %d of %d bytes of output, and the note %q", name, len(result.Output), len(output), result.Note)
			}
			if kept := result.Digest.Commands; len(kept)+result.Digest.Omitted["commands"] != 45 || !strings.HasSuffix(kept[len(kept)-1].Command, "39") {
				t.Errorf("%s gets the digest %+v", name, result.Digest)
			}
			if len(whole.Commands) != 40 || whole.Omitted["commands"] != 5 || len(whole.Commands[39].Output) != 100 {
				t.Error("the run's own digest has changed")
			}
		}
	}
}

func TestAnyNumberOfResultsShareOnePage(t *testing.T) {
	for _, count := range []int{1, 3, 8, 30, mostSessionsAwaited} {
		results := make([]WaitResult, count)
		for i := range results {
			results[i] = largeResult(`"` + strings.Repeat("x", 60_000) + `"`)
		}
		shared, briefs := share(results, pageBytes-cutNoteBytes)
		reply := encoded(WaitAnyResult{Results: shared})
		if len(reply) > pageBytes || len(shared) != count || briefs == count || count <= 8 && briefs > 0 {
			t.Errorf("%d results take %d bytes, and %d are brief", count, len(reply), briefs)
		}
		for i := range results {
			if !strings.Contains(string(reply), results[i].SessionID) {
				t.Errorf("of %d results, number %d is missing", count, i)
			}
		}
	}
}
