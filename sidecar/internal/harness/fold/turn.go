package fold

import (
	"cmp"
	"encoding/json"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/textcut"
)

// summaryChars is how much of a command or an error a turn remembers.
const summaryChars = 200

// The tool that we give an agent for a structured answer, and its one argument.
const (
	HandInTool     = "submit_answer"
	HandInArgument = "answer"
)

// Turn is one stretch of the agent's work. Its slices only grow, so a copy is a snapshot.
type Turn struct {
	Number    int
	StartedAt int64
	StartSeq  int64
	// End is nil while the turn is open.
	End     *cordis.TurnEnd
	EndedAt int64
	EndSeq  int64
	// Prompted is false for a turn that the Harness began itself, as when a subagent reports back.
	Prompted bool
	// Inherited turns were copied from the session's parent.
	Inherited bool

	// Answers are the assistant's messages as written; Thoughts stand in for those without text.
	Answers  []string
	Thoughts []string
	// Narrated is how many of the Answers came before a tool call, and so did not end the turn.
	Narrated int
	// Final is the text of the last message, or what that handed in. It is empty if there was neither.
	Final string
	// CutShort means that the last message was broken off.
	CutShort bool
	// Activity says in a few words what the agent is doing.
	Activity string

	Model     string
	Usage     cordis.Usage
	ToolCalls int
	Commands  []Command
	Failures  []Failure
	Decisions []Decision
	// Written has the paths that file tools wrote, as in a [Span].
	Written []string
	// JobOutputs has what the agent read of its jobs' output, as commands with only Job and Output.
	JobOutputs []Command
	// Spans are the calls that could change files, and Running those of them that have not ended.
	// Running is replaced, never edited.
	Spans, Running []Span
	// MayHaveDelegated means that it called a tool that is not known to work without subagents.
	MayHaveDelegated bool
	// OpenedTerminal means that it asked for a terminal, which outlasts the turn.
	OpenedTerminal bool
	// MovedTo is the directory that the session went to during the turn, if it did.
	MovedTo string
	// StartedJob means that it ran a command in the background.
	StartedJob bool
	// SetGoal means that it made or changed a goal.
	SetGoal bool
	// CutOffCalls describes the calls that an abort or a crash left with an unknown outcome.
	CutOffCalls []string
}

// Command is a shell command that a turn ran.
type Command struct {
	Command string `json:"command"`
	// ExitCode is null where Note says why there is none.
	ExitCode *int   `json:"exitCode"`
	Note     string `json:"note,omitempty"`
	// Output is the last lines that it printed.
	Output string `json:"output,omitempty"`
	// Job names the background job that it became.
	Job string `json:"-"`
}

// Failure is a tool call that failed.
type Failure struct {
	Tool  string `json:"tool"`
	Error string `json:"error"`
}

// Call is a tool call that has no result yet.
type Call struct {
	cordis.ToolCall
	Seq, Time int64
	Input     CallInput
	// Ambiguous means that another open call had the same id, so that a request may be either's.
	Ambiguous bool
}

// CallInput holds the arguments that matter here, of whichever tool.
type CallInput struct {
	Command    string
	Workdir    string
	Background bool
	Job        string
	// Sandbox is the wider mode that the call asks for.
	Sandbox   string
	Questions []askedQuestion
}

// ShellCommand returns the command line, if the call runs one.
func (c *Call) ShellCommand() (string, bool) {
	if c.Name != "bash" && c.Name != "pwsh" {
		return "", false
	}
	return c.Input.Command, true
}

// Call returns the open tool call with that id, or nil.
func (l *Log) Call(id string) *Call { return l.calls[id] }

func (t *Turn) addAnswer(message *cordis.Message) {
	if strings.TrimSpace(message.Text) != "" {
		t.Answers = append(t.Answers, message.Text)
	} else if message.Reasoning != "" {
		t.Thoughts = append(t.Thoughts, message.Reasoning)
	}
	t.Final, t.CutShort = message.Text, message.Interrupted
	if message.Model != "" {
		t.Model = message.Provider + "/" + message.Model
	}
	t.Usage = AddUsage(t.Usage, message.Usage)
}

// soloTools are the Harness's everyday tools that start no subagent.
var soloTools = map[string]bool{
	"bash": true, "pwsh": true, "read": true, "read_image": true, "write": true, "edit": true, "str_replace_editor": true,
	"glob": true, "grep": true, "web_search": true, "web_fetch": true, "todo_write": true, "ask_user_question": true, "exit_plan_mode": true,
}

// CallOf reads the event of a tool call.
func CallOf(event *cordis.Event) *Call {
	call := &Call{ToolCall: *event.Call, Seq: event.Seq, Time: event.Time}
	call.ReadArguments(map[string]any{
		"command": &call.Input.Command, "workdir": &call.Input.Workdir, "run_in_background": &call.Input.Background,
		"sandbox_permissions": &call.Input.Sandbox, "questions": &call.Input.Questions, "job_id": &call.Input.Job,
	})
	return call
}

func (l *Log) openCall(event *cordis.Event) {
	call := CallOf(event)
	turn, other := l.OpenTurn(), l.calls[call.ID]
	l.calls[call.ID] = call
	if turn == nil {
		return
	}
	call.Ambiguous, turn.Narrated = other != nil && other.Seq > turn.StartSeq, len(turn.Answers)
	turn.ToolCalls++
	l.Timeline.causes = append(l.Timeline.causes, cause{at: event.Time, turn: turn.Number, call: true})
	turn.SetGoal = turn.SetGoal || call.Name == "create_goal" || call.Name == "update_goal"
	turn.MayHaveDelegated = turn.MayHaveDelegated || !soloTools[call.Name]
	turn.OpenedTerminal = turn.OpenedTerminal || call.Name == "terminal_open"
	turn.beginSpan(call, Span{From: event.Time})
	turn.StartedJob = turn.StartedJob || call.Input.Background
	turn.Activity = "calling " + call.Name
	if command, ok := call.ShellCommand(); ok {
		turn.Activity = "running " + summary(command)
	} else if edit, ok := parseFileCall(&call.ToolCall); ok {
		turn.Activity = "writing " + summary(edit.target)
	}
}

func (l *Log) closeCall(event *cordis.Event) {
	result := event.Result
	call, turn := l.calls[result.CallID], l.OpenTurn()
	if call == nil || turn == nil {
		return
	}
	delete(l.calls, call.ID)
	l.closeQuestion(call, event)
	l.addQuestion(call, result)
	l.Weight += summaryChars
	if len(l.calls) == 0 {
		turn.Activity = ""
	}
	if result.Code == outcomeUnknown || result.Code == callAborted {
		turn.CutOffCalls = append(turn.CutOffCalls, call.Name+" "+summary(cmp.Or(call.Input.Command, string(call.Arguments))))
	}
	switch {
	case result.IsError:
		turn.Failures = append(turn.Failures, Failure{Tool: call.Name, Error: summary(result.Text)})
	case call.Name == "job_output":
		turn.addJobOutput(call.Input.Job, result.Text)
	case call.Name == HandInTool:
		turn.Final = handedIn(&call.ToolCall)
		turn.Answers = append(turn.Answers, turn.Final)
		l.Weight += len(turn.Final)
	}
	var command Command
	if line, ok := call.ShellCommand(); ok {
		command = commandOf(line, call, result)
		turn.Commands = append(turn.Commands, command)
		if command.Job != "" {
			turn.StartedJob, l.Timeline.jobs = true, append(l.Timeline.jobs, namedJob{command.Job, turn.Number})
		}
		l.Weight += len(command.Output)
	}
	turn.endSpan(event, command.Job)
}

func handedIn(call *cordis.ToolCall) string {
	var answer json.RawMessage
	call.ReadArguments(map[string]any{HandInArgument: &answer})
	return string(answer)
}

func (t *Turn) addJobOutput(job, text string) {
	if rest, last := cutLastLine(text); strings.HasPrefix(last, "[status: ") {
		text = rest
	}
	if output := outputOf(text, nil); output != "" && output != "(no new output)" {
		t.JobOutputs = append(t.JobOutputs, Command{Job: job, Output: output})
	}
}

func summary(text string) string {
	return strings.Clone(textcut.Ellipsis(strings.TrimSpace(text), summaryChars))
}
