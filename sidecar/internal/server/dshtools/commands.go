package dshtools

import (
	"context"
	"regexp"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

type commandsResult struct {
	SessionID string           `json:"sessionId"`
	Count     int              `json:"count"`
	Commands  []cordis.Command `json:"commands"`
}

func (t *tools) listCommands() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_list_commands", Title: "List slash commands", Hints: toolkit.ReadOnly,
		Description: "List the slash commands that dsh_run_command can run in a session.",
		Params:      []toolkit.Param{sessionIDParam()},
	}, func(ctx context.Context, call *toolkit.Call, in sessionInput) (commandsResult, error) {
		commands, err := t.Engine.Browse.Commands(ctx, call.Caller, in.SessionID)
		return commandsResult{SessionID: in.SessionID, Count: len(commands), Commands: orEmpty(commands)}, err
	})
}

type commandInput struct {
	sessionInput
	Line    string `json:"line"`
	Command string `json:"command"`
	Args    string `json:"args"`
}

type commandResult struct {
	SessionID string `json:"sessionId"`
	Command   string `json:"command"`
	cordis.CommandResult
}

var commandLine = regexp.MustCompile(`^/[a-z][a-z0-9_-]*(\s|$)`)

func (t *tools) runCommand() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_run_command", Title: "Run a slash command", Hints: toolkit.Destructive | toolkit.OpenWorld,
		Description: "Run a slash command, such as /compact or /permission read-only, in a session. Give line, or command and args.",
		Params: []toolkit.Param{
			sessionIDParam(),
			toolkit.String("line", "The whole line, with its slash."),
			toolkit.String("command", "The command's name."),
			toolkit.String("args", "What follows the name."),
		},
	}, func(ctx context.Context, call *toolkit.Call, in commandInput) (commandResult, error) {
		line := in.Line
		if line == "" && in.Command != "" {
			line = strings.TrimSpace("/" + strings.TrimLeft(in.Command, "/") + " " + in.Args)
		}
		if !commandLine.MatchString(line) {
			return commandResult{}, fault.New(fault.Invalid, `%q is no slash command; pass line, such as "/compact", or command, `+
				"with a lower-case name from dsh_list_commands", line)
		}
		result, err := t.Engine.Browse.RunCommand(ctx, call.Caller, in.SessionID, line)
		return commandResult{SessionID: in.SessionID, Command: line, CommandResult: result}, err
	})
}
