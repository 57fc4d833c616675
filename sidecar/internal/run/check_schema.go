package run

import (
	"slices"

	"dsh-mcp/sidecar/internal/fault"
)

// StepRepair asks again for an answer that fits the schema.
const StepRepair StepKind = "repair"

// CodeOutputInvalid is the error of a run whose answer does not fit its schema.
const CodeOutputInvalid fault.Code = "OUTPUT_INVALID"

// checkSchema allows one repair for each answer. Another check's follow-up leads to a new answer.
func checkSchema(record *Record, review *Review) finding {
	if review.OutputProblem == "" {
		return finding{}
	}
	found := finding{step: StepRepair, prompt: review.Repair, failure: fault.New(CodeOutputInvalid,
		"the answer does not match outputSchema: %s. Read text, or continue the session", review.OutputProblem)}
	for _, step := range slices.Backward(record.Steps) {
		if step.Kind == StepRepair || review.Repair == "" {
			break
		}
		if !slices.Contains([]StepKind{StepSteer, StepCollectJobs, StepJobsEnded, StepResume}, step.Kind) {
			found.retries = 1
			break
		}
	}
	return found
}
