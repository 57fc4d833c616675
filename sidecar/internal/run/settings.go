package run

import (
	"cmp"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
)

// readOnly is the narrowest sandbox mode.
const readOnly = "read-only"

// Settings are what a run sets on its session, and what it must put back.
type Settings struct {
	AgentPreset      string              `json:"agentPreset,omitempty"`
	PermissionPreset string              `json:"permissionPreset,omitempty"`
	Model            *cordis.ModelChoice `json:"model,omitempty"`
	// Sandbox is the mode that the run works in, where the Harness tells.
	Sandbox string `json:"sandbox,omitempty"`
	// Ceiling is the widest permission preset that the caller may use, and Token its client token's name.
	Ceiling string `json:"ceiling,omitempty"`
	Token   string `json:"token,omitempty"`
	// Roots are the directories that the token is limited to, if any.
	Roots []string `json:"roots,omitempty"`
	// Limited means that the caller is not the holder of the main token.
	Limited bool `json:"limited,omitempty"`
	// CeilingReason explains a ceiling that is not a token's. Lowered repeats it if that ceiling has held the run back.
	CeilingReason string `json:"ceilingReason,omitempty"`
	Lowered       string `json:"lowered,omitempty"`
	// Unsandboxed means that the agent preset has tools which ignore the sandbox.
	Unsandboxed bool `json:"unsandboxed,omitempty"`
	// Temporary means that PermissionPreset is for this run only, which Lease then sees to.
	Temporary bool   `json:"temporary,omitempty"`
	Lease     *Lease `json:"lease,omitempty"`
	// PreviousPermission and Adopted are undone if the Harness never takes the task.
	PreviousPermission string `json:"previousPermission,omitempty"`
	Adopted            bool   `json:"adopted,omitempty"`
}

// WithholdsCode reports whether the agent goes without the tools that run its code inside the Harness.
func (s *Settings) WithholdsCode() bool { return s.Limited || s.Sandbox == readOnly }

// UsesCache reports whether the session's commands get a folder for builds and downloads.
func (r *Record) UsesCache() bool { return r.Setup.Line != "" || r.Verify.Line != "" }

// OwesSettings reports whether the run made a session that its task never reached. Whoever continues
// it counts on the permission and model that it was asked for with.
func (r *Record) OwesSettings() bool {
	return r.Prepared && !r.SessionReused && r.Delivery() != Accepted && (r.PermissionPreset != "" || r.Model != nil)
}

// Lease is a session's permission preset, changed for the length of one run.
type Lease struct {
	Previous string `json:"previous"`
	Granted  string `json:"granted"`
	Released bool   `json:"released,omitempty"`
	// Error says why the last try to put Previous back failed.
	Error string `json:"error,omitempty"`
}

// Open reports whether there is a lease and the session still has to get its preset back.
func (l *Lease) Open() bool { return l != nil && !l.Released }

// CheckSandbox refuses what a run asks for that its permission, once that is known, does not allow.
func (r *Record) CheckSandbox() error {
	switch {
	case r.Sandbox == readOnly && r.UsesCache():
		return fault.New(fault.Forbidden, "setup and verify need workspace-write, and this run would be read-only. %s",
			cmp.Or(r.Lowered, "Pass permissionPreset workspace-write, or leave them out."))
	case r.KeepJobs && r.Temporary:
		return fault.New(fault.Forbidden, "keepJobs would let jobs outlast a permission that is set for this run only; leave it out")
	default:
		return nil
	}
}
