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
	if review.Repair != "" && askedForAnswer(record.Steps) != StepRepair {
		found.retries = 1
	}
	return found
}

// askedForAnswer returns the kind of the last step that did more than keep the work going.
func askedForAnswer(steps []Step) StepKind {
	for _, step := range slices.Backward(steps) {
		if !slices.Contains([]StepKind{StepSteer, StepCollectJobs, StepJobsEnded, StepResume}, step.Kind) {
			return step.Kind
		}
	}
	return StepTask
}
