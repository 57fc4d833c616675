package dshtools

import (
	"fmt"
	"strings"
	"testing"
	"time"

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

func TestSeveralResultsShareOnePage(t *testing.T) {
	digest := &fold.Digest{Omitted: map[string]int{"commands": 5}}
	for i := range 40 {
		digest.FilesChanged = append(digest.FilesChanged, fmt.Sprint("some/long/directory/file", i))
		digest.Commands = append(digest.Commands, fold.Command{Command: fmt.Sprint(strings.Repeat("x", 150), i)})
	}
	for _, count := range []int{2, 3, 10} {
		result := waitResult{turnResult: turnResult{Text: strings.Repeat("中", pageBytes) + "end", Digest: digest}}
		result.shrinkTo(pageBytes / count)
		if size := count * encodedSize(result); size > pageBytes || !result.Truncated || !strings.HasSuffix(result.Text, "中end") {
			t.Errorf("%d results take %d bytes, with %d of text each", count, size, len(result.Text))
		}
		if kept := result.Digest.Commands; len(kept)+result.Digest.Omitted["commands"] != 45 || !strings.HasSuffix(kept[len(kept)-1].Command, "39") {
			t.Errorf("of %d results, one has the digest %+v", count, result.Digest)
		}
	}
	if len(digest.Commands) != 40 || digest.Omitted["commands"] != 5 {
		t.Error("the run's own digest has changed")
	}
}
