package run

// Attempt marks a run as one of several tries at a task, each in a worktree of the same files.
type Attempt struct {
	// RunIDs are those of all the tries, this one's too.
	RunIDs []string `json:"runIds"`
	// StopAtFirstPass means that a try which passes cancels the others.
	StopAtFirstPass bool `json:"stopAtFirstPass,omitempty"`
}

// Passed reports whether the run has completed with a change that its verify command passed.
func (r *Record) Passed() bool {
	outcome := r.Outcome
	return outcome != nil && outcome.Verdict == Completed && r.Verify.Passed && outcome.LinesChanged > 0
}
