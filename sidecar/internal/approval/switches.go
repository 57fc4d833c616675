package approval

import (
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/fault"
)

var errAnsweringOff = answeringOff("", "answerUserRequests")

func answeringOff(what, key string) error {
	return fault.New(fault.Forbidden, "answering %sover MCP is off; a person must answer on the Harness page, "+
		"or turn it on with `dsh-mcp config set %s true`", what, key)
}

func neverSwitchedOn(settings *config.Config) bool {
	return !settings.AnswerUserRequests && !settings.AnswerApprovals && !settings.AnswerQuestions
}

// switchedOn refuses a request of a kind that the settings keep from callers. A question whose yes
// grants a permission is of both kinds.
func switchedOn(settings *config.Config, pending *Pending) error {
	switch {
	case neverSwitchedOn(settings):
		return errAnsweringOff
	case pending.grants() && !settings.AnswerApprovals:
		return answeringOff("approvals ", "answerApprovals")
	case !pending.IsApproval() && !settings.AnswerQuestions:
		return answeringOff("questions ", "answerQuestions")
	default:
		return nil
	}
}
