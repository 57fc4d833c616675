package run

import (
	"fmt"
	"strings"

	"dsh-mcp/sidecar/internal/fault"
)

// StepRevert asks the agent to take back what it changed outside its scope.
const StepRevert StepKind = "revert"

// CodeOutOfScope is the error of a run that left files changed which it was told not to change.
const CodeOutOfScope fault.Code = "OUT_OF_SCOPE"

// Scope is the files that a run may change, as globs from its folder.
type Scope struct {
	// Write, unless it is empty, must match each of them, and Excluded none.
	Write    []string `json:"write,omitempty"`
	Excluded []string `json:"excluded,omitempty"`
}

// IsZero reports whether every file may be changed.
func (s Scope) IsZero() bool { return len(s.Write)+len(s.Excluded) == 0 }

// Instruction tells the agent of the scope.
func (s Scope) Instruction() string {
	var rules []string
	if len(s.Write) > 0 {
		rules = append(rules, "Change only files that match: "+strings.Join(s.Write, ", "))
	}
	if len(s.Excluded) > 0 {
		rules = append(rules, "Do not create, change or delete files that match: "+strings.Join(s.Excluded, ", "))
	}
	return strings.Join(rules, "\n") + "\nThese are globs from the working directory. Your changes will be checked against them."
}

func checkScope(record *Record, review *Review) finding {
	const mostNamed = 20
	switch {
	case len(review.OutOfScope) > 0:
	case review.Unseen != "":
		return finding{failure: fault.New(CodeOutOfScope, "writeScope and excludedPaths could not be checked against what shell commands changed (%s); "+
			"look at the files before you take them", review.Unseen)}
	default:
		return finding{}
	}
	named := strings.Join(review.OutOfScope[:min(len(review.OutOfScope), mostNamed)], ", ")
	if more := len(review.OutOfScope) - mostNamed; more > 0 {
		named += fmt.Sprintf(" and %d more", more)
	}
	prompt := "These files have changed although they are outside your scope: " + named + ".\n\n" + record.Scope.Instruction() +
		"\n\nTake back your own changes to them, so that each is exactly as you found it, and then give your final answer again. " +
		"They may have held uncommitted work, so do not restore them from git unless you know that they did not."
	if !review.InWorktree {
		prompt += " The user works in this folder too: a file that you did not write is the user's, and you must leave it as it is."
	}
	return finding{
		failure: fault.New(CodeOutOfScope, "files outside writeScope, or in excludedPaths, have changed: %s. See the diff before you take it", named),
		retries: 1 - countSteps(record.Steps, StepRevert), step: StepRevert, prompt: prompt,
	}
}
