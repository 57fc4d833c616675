// Package model is a scripted stand-in for DeepSeek's models. The real Harness reaches it through
// a [Server], and the in-memory one calls a [Model].
//
// The prompt carries the script, so a test reads as a story:
//
//	model.Prompt("fix the build", model.Bash("make"), model.Hold("review"), model.Say("Fixed."))
//
// Steps run in order. A tool call ends one reply, and the steps after it make the reply to its
// result; if there are none, that reply is [Done]. The script is encoded, so no word of an answer
// appears in the prompt, and text may follow it.
//
// The newest prompt decides, whether queued or steered: one with a script starts that script, and
// one without goes on at the next [NextTurn] of the last script, or else gets [Plain]. Messages
// that the Harness adds by itself are not prompts. Requests for a title or a summary get [Title]
// and [Summary].
package model

import (
	"encoding/base64"
	"encoding/json"
	"regexp"
	"time"
)

// What the model says where no script speaks.
const (
	Plain   = "Understood."
	Done    = "Done."
	Title   = "Scripted session"
	Summary = "Summary of the conversation so far."
)

// Step is one thing that the model does. Use the constructors below.
type Step struct {
	Kind      kind            `json:"do"`
	Text      string          `json:"text,omitempty"`
	Numbers   []int           `json:"n,omitempty"`
	Arguments json.RawMessage `json:"args,omitempty"`
}

type kind string

const (
	stream    kind = "stream"
	repeat    kind = "repeat"
	hold      kind = "hold"
	sleep     kind = "sleep"
	call      kind = "call"
	echo      kind = "echo"
	fail      kind = "fail"
	maxTokens kind = "maxTokens"
	usage     kind = "usage"
	nextTurn  kind = "nextTurn"
)

// Prompt returns text followed by the script.
func Prompt(text string, steps ...Step) string {
	return text + "\n\n[script:" + base64.StdEncoding.EncodeToString(mustJSON(steps)) + "]"
}

// Script is Prompt for tests that do not care about the words.
func Script(steps ...Step) string { return Prompt("Follow the script.", steps...) }

// Say sends text as one chunk.
func Say(text string) Step { return Stream(1, text) }

// Stream sends text in each of that many chunks.
func Stream(chunks int, text string) Step {
	return Step{Kind: stream, Text: text, Numbers: []int{chunks}}
}

// Repeat sends one chunk of text repeated: a long answer from a short prompt.
func Repeat(times int, text string) Step {
	return Step{Kind: repeat, Text: text, Numbers: []int{times}}
}

// Hold waits until the named gate is released or the Harness hangs up. See [Model.Gate].
func Hold(gate string) Step { return Step{Kind: hold, Text: gate} }

// Sleep makes the model slow. To order events, use [Hold].
func Sleep(d time.Duration) Step { return Step{Kind: sleep, Numbers: []int{int(d.Milliseconds())}} }

// EchoResult says the last tool result.
func EchoResult() Step { return Step{Kind: echo} }

// Fail answers with an HTTP error. The Harness retries a 500, not a 400.
// Only a Hold or a Sleep may precede it in its reply, and they then delay the response's headers too.
// That is the way to a fault of rc.8: a turn cancelled before those headers never logs its turn/end.
func Fail(status int, message string) Step {
	return Step{Kind: fail, Text: message, Numbers: []int{status}}
}

// MaxTokens makes its reply end for lack of output tokens.
func MaxTokens() Step { return Step{Kind: maxTokens} }

// Usage sets the token counts of its reply, which are otherwise 100, 10 and 0. Input excludes cached, as in the Harness's log.
func Usage(input, output, cached int) Step {
	return Step{Kind: usage, Numbers: []int{input, output, cached}}
}

// NextTurn ends the turn. The steps after it serve the next turn that brings no script,
// such as the one that a background subagent starts when it ends.
func NextTurn() Step { return Step{Kind: nextTurn} }

// Call calls any tool. Arguments are marshalled to JSON.
func Call(tool string, arguments any) Step {
	return Step{Kind: call, Text: tool, Arguments: mustJSON(arguments)}
}

type object = map[string]any

// Bash runs a command in the session's sandbox.
func Bash(command string) Step {
	return Call("bash", object{"command": command, "description": "Run a command"})
}

// Escalate runs a command with full access, which raises an approval.
func Escalate(command, justification string) Step {
	return Call("bash", object{
		"command": command, "description": "Run a command",
		"sandbox_permissions": "danger-full-access", "justification": justification,
	})
}

// Read reads a file. The Harness lets a session change only the existing files that it has read or written.
func Read(path string) Step { return Call("read", object{"file_path": path}) }

// Write writes a file.
func Write(path, content string) Step {
	return Call("write", object{"file_path": path, "content": content})
}

// Edit replaces text in a file.
func Edit(path, from, to string) Step {
	return Call("edit", object{"file_path": path, "old_string": from, "new_string": to})
}

// Ask raises one question, with the id "q1".
func Ask(question string, options ...string) Step {
	labels := make([]object, len(options))
	for i, label := range options {
		labels[i] = object{"label": label}
	}
	return Call("ask_user_question", object{"questions": []object{{"id": "q1", "question": question, "options": labels}}})
}

// Subagent runs a subagent on its own script and waits for it.
func Subagent(steps ...Step) Step { return subagent(false, steps) }

// BackgroundSubagent starts a subagent on its own script and goes on.
func BackgroundSubagent(steps ...Step) Step { return subagent(true, steps) }

func subagent(background bool, steps []Step) Step {
	return Call("subagent", object{"description": "Scripted subagent", "prompt": Script(steps...), "run_in_background": background})
}

// These stand for ids in a call's arguments until the call is made.
const (
	lastJob      = "{{job}}"
	lastGoal     = "{{goal}}"
	lastRevision = "{{revision}}"
)

// Job starts a command in the background. Its end wakes the agent, which goes on at the next [NextTurn].
func Job(command string) Step {
	return Call("bash", object{"command": command, "description": "Run a job", "run_in_background": true})
}

// AwaitJob waits for the end of the session's newest job, and reads its output.
func AwaitJob() Step {
	return Call("job_output", object{"job_id": lastJob, "wait": true, "timeout_ms": 600_000})
}

// KillJob kills the session's newest job.
func KillJob() Step { return Call("job_kill", object{"job_id": lastJob}) }

// Goal makes the Harness start up to that many more turns, each of which goes on at the next [NextTurn].
// A goal that has used them all is blocked.
func Goal(objective string, rounds int) Step {
	return Call("create_goal", object{"objective": objective, "max_goal_rounds": rounds})
}

// CompleteGoal marks the session's goal as reached.
func CompleteGoal() Step {
	return Call("update_goal", object{"goal_id": lastGoal, "revision": lastRevision, "action": "complete"})
}

// ResumeGoal arms the session's goal again, as after a restart of the real Harness.
func ResumeGoal() Step {
	return Call("update_goal", object{"goal_id": lastGoal, "revision": lastRevision, "action": "resume"})
}

// ExitPlanMode raises a plan review. The session must be in plan mode, and the plan must start with a # heading.
func ExitPlanMode(plan string) Step { return Call("exit_plan_mode", object{"plan": plan}) }

// scriptPattern finds the last script, since the text before it may look like one.
var scriptPattern = regexp.MustCompile(`(?s)^.*\[script:([A-Za-z0-9+/=]+)\]`)

func scriptIn(text string) ([]Step, bool) {
	match := scriptPattern.FindStringSubmatch(text)
	if match == nil {
		return nil, false
	}
	var steps []Step
	data, err := base64.StdEncoding.DecodeString(match[1])
	if err != nil || json.Unmarshal(data, &steps) != nil {
		return []Step{Fail(400, "the prompt's script is damaged")}, true
	}
	return steps, true
}

func mustJSON(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
