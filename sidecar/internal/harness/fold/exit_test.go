package fold

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"dsh-mcp/cordis"
)

func TestExitOf(t *testing.T) {
	const (
		spilled = "\n\n(Omitted 9 bytes. Full formatted result stored at: /tmp/a (1)/bash.txt. Use read with offset/limit.)"
		reset   = "\nThe persistent bash shell was reset; the next bash call starts from the workspace."
	)
	for text, want := range map[string]string{
		"(no output)":                                 "0",
		"[exit code: 3]\nwas only printed\n":          "0",
		"no\r\n[exit code: -1073741819]":              "-1073741819",
		strings.Repeat("长", 900) + "\n[exit code: 2]": "2",
		"ok" + spilled:                                "0",
		"no\n[exit code: 1]" + spilled:                "1",
		"[killed by signal: SIGKILL]":                 "killed by signal: SIGKILL",
		"[timed out after 5ms]":                       "timed out after 5ms",
		"[timed out after 5ms]\n[exit code: 143]":     "timed out after 5ms",
		"[shell exited: code 4]" + reset:              "4",
		"[shell killed by signal: SIGHUP]" + reset:    "shell killed by signal: SIGHUP",
		"[exit code: 1]\n":                            "0",
		"[1, 2]":                                      "0",
		"[sandbox: denied]":                           "0",
		"[suspended by the user]":                     "ended with [suspended by the user]",
		"x\n[still running after 5ms; moved to background job bash-1]\nThe command keeps running.": noteBackground,
		"[shell exited]" + reset:                       "shell exited",
		"Your command timed out after 9 s:\nx" + reset: "timed out",
	} {
		code, got := exitOf(&Call{}, &cordis.ToolResult{Text: text})
		if code != nil {
			got += strconv.Itoa(*code)
		}
		if got != want {
			t.Errorf("%.100q: got %q, want %q", text, got, want)
		}
	}
}

// turnOf folds one turn in which the calls end with those results, each ten milliseconds after it began.
func turnOf(calls []cordis.ToolCall, results ...cordis.ToolResult) Turn {
	log := New(cordis.Header{})
	apply := func(event cordis.Event) {
		event.Seq, event.Time = log.NextSeq, 10*log.NextSeq
		log.Apply(&event)
	}
	apply(cordis.Event{Type: cordis.EventTurnStart})
	for i := range calls {
		apply(cordis.Event{Type: cordis.EventToolCall, Call: &calls[i]})
		apply(cordis.Event{Type: cordis.EventToolResult, Result: &results[i]})
	}
	return *log.LastTurn()
}

func call(name, arguments string) cordis.ToolCall {
	return cordis.ToolCall{Name: name, Arguments: []byte(arguments)}
}

func TestTheDigestHasTrueCodesAndTheOutputThatMatters(t *testing.T) {
	exited := func(code int, text string) cordis.ToolResult {
		return cordis.ToolResult{Text: text, Command: &cordis.CommandEnd{ExitCode: &code}}
	}
	bash := call("bash", `{"command":"x"}`)
	turn := turnOf(
		[]cordis.ToolCall{bash, bash, call("bash", `{"command":"x","run_in_background":true}`), call("job_output", `{"job_id":"bash-1"}`), bash, bash},
		exited(0, "[exit code: 1]"),
		exited(2, strings.Repeat("early\n", 100)+strings.Repeat("late\n", outputLines)+"[exit code: 2]"),
		cordis.ToolResult{Text: "started background job bash-1", Command: &cordis.CommandEnd{JobID: "bash-1"}},
		cordis.ToolResult{Text: "it broke\n[status: failed]"},
		cordis.ToolResult{Text: "(no output)", Command: &cordis.CommandEnd{Signal: "SIGKILL"}},
		exited(0, "1 failing\n"))
	digest := DigestOf([]Turn{turn}, nil, 0)
	digest.SetJobs([]cordis.Job{{ID: "bash-1", EndedAt: 1, ExitCode: new(9)}})
	if diff := cmp.Diff([]Command{
		{Command: "x", ExitCode: new(0)},
		{Command: "x", ExitCode: new(2), Output: strings.TrimSpace(strings.Repeat("late\n", outputLines))},
		{Command: "x", ExitCode: new(9), Note: noteBackground, Output: "it broke", Job: "bash-1"},
		{Command: "x", Note: "killed by signal: SIGKILL"},
		{Command: "x", ExitCode: new(0), Output: "1 failing"},
	}, digest.Commands); diff != "" {
		t.Error(diff)
	}
}

func TestManyOutputsShareOneBound(t *testing.T) {
	failed := cordis.ToolResult{Text: strings.Repeat("长", 3000) + "end\n[exit code: 1]"}
	turn := turnOf(slices.Repeat([]cordis.ToolCall{call("bash", `{}`)}, 30), slices.Repeat([]cordis.ToolResult{failed}, 30)...)
	size := 0
	for _, command := range DigestOf([]Turn{turn}, nil, 0).Commands {
		if size += len(command.Output); !strings.HasSuffix(command.Output, "长end") || !utf8.ValidString(command.Output) {
			t.Errorf("an output is %q", command.Output)
		}
	}
	if size > maxOutputBytes {
		t.Errorf("the outputs have %d bytes", size)
	}
}

func TestSpansAreTheCallsThatCouldWrite(t *testing.T) {
	write := call("write", `{"file_path":"given"}`)
	turn := turnOf(
		[]cordis.ToolCall{call("read", `{}`), write, write, write, call("apply_patch", `{}`), call("bash", `{}`)},
		cordis.ToolResult{}, cordis.ToolResult{}, cordis.ToolResult{IsError: true},
		cordis.ToolResult{Wrote: []cordis.WrittenFile{{Path: "/real"}}}, cordis.ToolResult{Wrote: []cordis.WrittenFile{{Path: "/patched"}}},
		cordis.ToolResult{IsError: true, Code: outcomeUnknown})
	if diff := cmp.Diff([]Span{
		{From: 30, To: 40, Paths: []string{"given"}},
		{From: 70, To: 80, Paths: []string{"/real"}},
		{From: 90, To: 100, Paths: []string{"/patched"}, Anywhere: true},
		{From: 110, To: 120, Anywhere: true, Cut: true},
	}, turn.Spans); diff != "" {
		t.Error(diff)
	}
}
