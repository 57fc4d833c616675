package fake

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/internal/model"
)

// arguments are those of every tool.
type arguments struct {
	callID string
	raw    json.RawMessage

	Command       string `json:"command"`
	Background    *bool  `json:"run_in_background"`
	TimeoutMs     int64  `json:"timeoutMs"`
	Sandbox       string `json:"sandbox_permissions"`
	Justification string `json:"justification"`

	Path      string `json:"file_path"`
	Content   string `json:"content"`
	OldString string `json:"old_string"`
	NewString string `json:"new_string"`

	Questions []cordis.Question `json:"questions"`
	Plan      string            `json:"plan"`
	Prompt    string            `json:"prompt"`

	JobID string `json:"job_id"`
	Wait  bool   `json:"wait"`

	Objective string `json:"objective"`
	MaxRounds int    `json:"max_goal_rounds"`
	Action    string `json:"action"`
}

type tool func(*session, arguments) cordis.ToolResult

// workflowTool stands for the tools that run model-written code.
const workflowTool = "workflow"

func stockTools() map[string]tool {
	return map[string]tool{
		workflowTool:        func(*session, arguments) cordis.ToolResult { return success("done") },
		"bash":              (*session).bash,
		"read":              (*session).readFile,
		"write":             (*session).writeFile,
		"edit":              (*session).editFile,
		"ask_user_question": (*session).askQuestions,
		"exit_plan_mode":    (*session).reviewPlan,
		"subagent":          (*session).delegate,
		"job_output":        (*session).jobOutput,
		"job_kill":          (*session).jobKill,
		"create_goal":       (*session).createGoal,
		"update_goal":       (*session).updateGoal,
	}
}

// tools returns those that the agent has now.
func (s *session) tools() map[string]tool {
	all := stockTools()
	if s.inherited().codeWithheld {
		delete(all, workflowTool)
	}
	for name, offered := range s.offers {
		if offered.ctx.Err() == nil && !offered.conn.isClosed() {
			all[name] = offered.call
		}
	}
	return all
}

func (s *session) runTool(call cordis.ToolCall) {
	t := s.turn
	t.Tools = append(t.Tools, ToolCall{ToolCall: call, Permission: s.permission, At: now()})
	s.emit(cordis.Event{Type: cordis.EventToolCall, Turn: t.Number, Call: &call})
	s.flush()
	args := arguments{callID: call.ID, raw: call.Arguments}
	var result cordis.ToolResult
	if run := s.tools()[call.Name]; run == nil {
		result = failure("UNKNOWN_TOOL", "%s is not available in this run", call.Name)
	} else if err := json.Unmarshal(call.Arguments, &args); err != nil {
		result = failure("INVALID_ARGS", "invalid arguments: %v", err)
	} else if result = run(s, args); t.ctx.Err() != nil {
		result = failure("ABORTED", "tool call aborted")
	}
	result.CallID = call.ID
	s.append(entry{
		Event: cordis.Event{Type: cordis.EventToolResult, Turn: t.Number, Result: &result},
		chat:  model.Message{Role: model.Tool, Text: result.Text},
	})
}

func success(format string, values ...any) cordis.ToolResult {
	return cordis.ToolResult{Text: fmt.Sprintf(format, values...)}
}

func failure(code, format string, values ...any) cordis.ToolResult {
	return cordis.ToolResult{Text: "Error: " + fmt.Sprintf(format, values...), IsError: true, Code: code}
}

func (s *session) bash(args arguments) cordis.ToolResult {
	box, ctx := s.sandbox(), s.turn.ctx
	if args.Sandbox != "" && args.Sandbox != box.mode {
		if !s.approve("bash", args) {
			return failure("", "the user rejected escalating this command to %q", args.Sandbox)
		}
		box.mode = args.Sandbox
	}
	if args.Background != nil && *args.Background {
		id := s.startJob(box, args.Command).ID
		return cordis.ToolResult{Text: "started background job " + id, Command: &cordis.CommandEnd{JobID: id}}
	}
	var ran outcome
	limit := cmp.Or(time.Duration(args.TimeoutMs)*time.Millisecond, 24*time.Hour)
	s.h.unlocked(func() { ran = box.runWithin(ctx, limit, args.Command) })
	return cordis.ToolResult{Text: ran.String(), Command: new(ran.end())}
}

func (s *session) readFile(args arguments) cordis.ToolResult {
	path := absolute(s.header.Cwd, args.Path)
	text, err := os.ReadFile(path)
	if err != nil {
		return failure("FS_NOT_FOUND", "%v", err)
	}
	s.known[path] = true
	return success("<path>%s</path>\n<type>file</type>\n<content>\n%s\n</content>", path, text)
}

func (s *session) writeFile(args arguments) cordis.ToolResult {
	return s.changeFile(args.Path, func(path, _ string, existed bool) (string, cordis.ToolResult) {
		verb := "Created"
		if existed {
			verb = "Updated"
		}
		return args.Content, success("<path>%s</path>\n<type>file</type>\n<content>\n%s file\n</content>", path, verb)
	})
}

func (s *session) editFile(args arguments) cordis.ToolResult {
	return s.changeFile(args.Path, func(path, before string, _ bool) (string, cordis.ToolResult) {
		if strings.Count(before, args.OldString) != 1 {
			return "", failure("FS_EDIT_NOT_FOUND", "old_string must occur once in %s", path)
		}
		return strings.Replace(before, args.OldString, args.NewString, 1), success("The file %s has been updated successfully.", path)
	})
}

// changeFile stores the text that change returns, if the agent may change that file.
func (s *session) changeFile(name string, change func(path, before string, existed bool) (string, cordis.ToolResult)) cordis.ToolResult {
	path, box := absolute(s.header.Cwd, name), s.sandbox()
	before, err := os.ReadFile(path)
	existed := err == nil
	switch {
	case !box.allows(path):
		return failure("FS_SANDBOX_DENIED", "%s", box.denial())
	case existed && !s.known[path]:
		return failure("FS_NOT_OBSERVED", "cannot change %q without reading it first", path)
	}
	after, result := change(path, string(before), existed)
	if result.IsError {
		return result
	}
	if err = os.MkdirAll(filepath.Dir(path), 0o755); err == nil {
		err = os.WriteFile(path, []byte(after), 0o644)
	}
	if err != nil {
		return failure("FS_IO_ERROR", "%v", err)
	}
	written := cordis.WrittenFile{Created: !existed}
	written.Path, _ = filepath.EvalSymlinks(path) // It has just been written.
	if s.known[path] = true; existed {
		written.Before = new(strings.ReplaceAll(string(before), "\r\n", "\n"))
		result.Diffs = []cordis.Hunk{{Path: name, OldText: strings.TrimSuffix(string(before), "\n"), NewText: strings.TrimSuffix(after, "\n")}}
	}
	result.Wrote = []cordis.WrittenFile{written}
	return result
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
