package run

import (
	"fmt"

	"dsh-mcp/sidecar/internal/fault"
)

// StepFix gives the agent the output of a verify command that failed.
const StepFix StepKind = "fix"

// CodeVerifyFailed is the error of a run whose verify command failed in its last round.
const CodeVerifyFailed fault.Code = "VERIFY_FAILED"

func checkVerify(record *Record, review *Review) finding {
	verify := &record.Verify
	switch {
	case verify.Line == "":
		return finding{}
	case verify.Turn != review.Turn:
		return finding{needs: RunVerify}
	case verify.Passed:
		return finding{}
	}
	found := finding{
		failure: fault.New(CodeVerifyFailed, "verify %s; see verify.output, and continue the session if it can be mended", verify.HowItFailed()),
		step:    StepFix,
		prompt: fmt.Sprintf("Your work was checked with this command, which %s:\n\n%s\n\nThe end of its output:\n\n%s\n\n"+
			"Fix the cause, without weakening the check, and then give your final answer again. The command will be run once more.",
			verify.HowItFailed(), verify.Line, verify.Output),
	}
	if !verify.Refused {
		found.retries = verify.Retries - countSteps(record.Steps, StepFix)
	}
	return found
}
