// Package cordis is Go's side of the plugin socket: the typed interface to a DeepSeek Harness,
// its events, and route registration. It knows nothing of MCP.
package cordis

import "context"

// Host is a running Harness, whatever its line. Methods are safe for concurrent use. A refusal
// is an [*Error]; any other error means that the call's fate is unknown.
//
// Only this module implements Host, and the interface may gain methods.
type Host interface {
	// Describe reports the Harness's line, defaults and missing services.
	Describe(ctx context.Context) (Description, error)

	// Watch subscribes to events, approvals and questions, and returns once nothing can be
	// missed. Open requests are announced again. deliver is called from one goroutine, in order,
	// until ctx ends; it must neither block nor call the Host.
	Watch(ctx context.Context, deliver func([]Notice)) error
	// Answer settles an open request and withdraws its card from the Harness page.
	// It fails with [CodeNotPending] when somebody else was first.
	Answer(ctx context.Context, answer Answer) error

	// Sessions lists every session. It costs the Harness about 1 ms a session.
	Sessions(ctx context.Context) ([]Session, error)
	// Revisions maps each stored session to a token that changes when its log does.
	Revisions(ctx context.Context) (map[string]string, error)
	// Revision is one of Revisions, at little cost. It is "" for a live session, and where it would cost more.
	Revision(ctx context.Context, sessionID string) (string, error)
	// Log reads a session's events without waking it.
	Log(ctx context.Context, query LogQuery) (Log, error)

	// Create makes a blank session and lets the Harness name it.
	Create(ctx context.Context, session NewSession) (Header, error)
	// Fork makes a session from another's completed turns.
	Fork(ctx context.Context, sessionID string) (Header, error)
	// Prompt wakes the session, queues the prompt and returns once it is on disk.
	Prompt(ctx context.Context, prompt Prompt) error
	// Withdraw wakes the session and removes a waiting prompt. One that has left is no error.
	Withdraw(ctx context.Context, sessionID, messageID string) error

	// Work reports what a session and its subagents have under way. It wakes nothing.
	Work(ctx context.Context, sessionID string) (Work, error)
	// Stop kills the jobs and terminals of a session and its subagents, disarms its goal, cancels the
	// subagents and the turn, and drops the Harness's own messages from the inbox. Prompts stay there.
	// It may be repeated, and may return before all has ended. An idle or cold session is no error.
	Stop(ctx context.Context, stop Stop) error
	// KillJobs kills jobs of a session or its subagents. Their end starts no turn.
	KillJobs(ctx context.Context, sessionID string, jobIDs []string) error
	// DetachJobs lets jobs of a session or its subagents run on. Their end starts no turn.
	DetachJobs(ctx context.Context, sessionID string, jobIDs []string) error

	// Execute wakes the session and runs a command under its present permission. Nothing is logged,
	// and the model sees nothing. The command is killed when ctx ends or the sidecar dies; Stop, Log
	// and Execute then wait until it has gone.
	Execute(ctx context.Context, execution Execution) (Executed, error)
	// SetCache lets the workspace-write commands of a session and its subagents, Execute's too, write
	// in an existing folder, and points build tools at it. An empty dir takes that back. It lasts
	// until the Harness stops.
	SetCache(ctx context.Context, sessionID, dir string) error

	// Unconfined names the tools of an agent preset, or of the default one, that the sandbox does not
	// hold. It leaves out the user's MCP tools, and workflow and ralph, which "standard" has too.
	Unconfined(ctx context.Context, agentPreset string) ([]string, error)
	// WithholdCode keeps the tools that run model-written code inside the Harness from a session and
	// its present and future subagents, or gives them back. It lasts until the Harness stops.
	WithholdCode(ctx context.Context, sessionID string, withhold bool) error
	// LetSubagentsAsk lets a session's present and future subagents raise approvals, if it can itself,
	// and tells them the note. An empty note takes that back. It lasts until the Harness stops.
	LetSubagentsAsk(ctx context.Context, sessionID, note string) error
	// OfferTool wakes the session and gives its own agent a tool, in place of an earlier offer of that
	// name, until ctx ends or the sidecar dies. Each call of handle has a goroutine of its own.
	OfferTool(ctx context.Context, tool ToolOffer, handle ToolHandler) error

	// Models lists the models on offer and the user's current default.
	Models(ctx context.Context) (ModelCatalog, error)
	// SelectModel chooses one session's model and leaves the user's default as it was.
	SelectModel(ctx context.Context, sessionID string, choice ModelChoice) error
	// AgentPresets lists the agent presets.
	AgentPresets(ctx context.Context) (AgentPresetCatalog, error)

	// PermissionPresets lists the permission presets.
	PermissionPresets(ctx context.Context) (PermissionCatalog, error)
	// Permission wakes the session and returns its preset, or "custom" if none fits.
	Permission(ctx context.Context, sessionID string) (string, error)
	// SetPermission wakes the session, sets its preset, and returns the preset read back.
	// With durable it also waits until the change is on disk.
	SetPermission(ctx context.Context, sessionID, preset string, durable bool) (string, error)

	// Commands wakes the session and lists its slash commands.
	Commands(ctx context.Context, sessionID string) ([]Command, error)
	// RunCommand runs a slash command, or fails with [CodeUnknownCommand].
	RunCommand(ctx context.Context, sessionID, line string) (CommandResult, error)
	// Tools lists the tools that the default agent preset offers to a model.
	Tools(ctx context.Context) ([]Tool, error)

	// Workspaces lists the registered workspaces.
	Workspaces(ctx context.Context) ([]Workspace, error)
	// WorkspaceSessions lists the ids of the sessions filed under a workspace.
	WorkspaceSessions(ctx context.Context, workspaceID string) ([]string, error)
	// RegisterWorkspace registers an existing directory, or returns its record.
	RegisterWorkspace(ctx context.Context, path string) (Workspace, error)
	// Archived lists the ids of archived sessions.
	Archived(ctx context.Context) ([]string, error)
	// Archive archives a session. Older Harnesses stop no work. Newer ones stop it, background jobs
	// too, if stopActivity is set, and otherwise fail with [CodeSessionActive].
	Archive(ctx context.Context, sessionID string, stopActivity bool) error
	// Unarchive brings a session back.
	Unarchive(ctx context.Context, sessionID string) error
}
