package run

import "strings"

// The values of [Policy.OnRequest]. An empty one waits too.
const (
	WaitForAnswer = "wait"
	DenyRequests  = "deny"
)

// Policy says what becomes of the approvals and questions of a run and its subagents.
type Policy struct {
	OnRequest        string `json:"onRequest,omitempty"`
	RequestTimeoutMs int64  `json:"requestTimeoutMs,omitempty"`
	// Allow has the leading words of the commands that are granted unasked.
	Allow []string `json:"allow,omitempty"`
}

// IsZero reports whether requests are left to the settings.
func (p Policy) IsZero() bool {
	return p.OnRequest != DenyRequests && p.RequestTimeoutMs == 0 && len(p.Allow) == 0
}

// Instruction is the paragraph that tells the agent of the policy, or "". The Harness has no way to
// give a reason with a refusal.
func (p Policy) Instruction() string {
	text := p.AllowNote()
	if p.OnRequest == DenyRequests {
		text += " Nobody is there to answer you. A request for approval that is not granted in advance is refused. " +
			"Decide questions yourself, and state in your final answer what you assumed."
	}
	if text == "" {
		return ""
	}
	return "\n\n" + strings.TrimSpace(text)
}

// AllowNote tells an agent or a subagent which commands it may ask for, or is "".
func (p Policy) AllowNote() string {
	if len(p.Allow) == 0 {
		return ""
	}
	return "If the sandbox denies a command that starts with one of these, retry it with sandbox_permissions, whatever you " +
		"were told before: approval is granted in advance for `" + strings.Join(p.Allow, "`, `") + "`. " +
		"Run it in this project, with no other program, cd, variable, glob or redirection to a file."
}
