package run

// Focus is what a task of Relay's told the agent to look at. Nothing enforces it; it is kept for
// the run's replies.
type Focus struct {
	ReviewTargets    []string `json:"reviewTargets,omitempty"`
	ContextReadScope []string `json:"contextReadScope,omitempty"`
}
