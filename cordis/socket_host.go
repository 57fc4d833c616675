package cordis

import (
	"context"

	"dsh-mcp/cordis/internal/wire"
)

// socketHost is the Host behind the shim. bundle/calls.js has a call for each of its methods.
type socketHost struct{ *socket }

func (h *socketHost) Describe(ctx context.Context) (Description, error) {
	return call[Description](ctx, h.socket, "describe", nil)
}

func (h *socketHost) Watch(ctx context.Context, deliver func([]Notice)) error {
	watching, stop := context.WithCancel(ctx)
	// The shim counts watchers, to know whether anybody is left to answer a request.
	id := h.lastID.Add(1)
	context.AfterFunc(watching, func() { _ = do(context.WithoutCancel(ctx), h.socket, "unwatch", fields{"watcher": id}) })

	var undecoded error
	_, err := h.exchange(ctx, "watch", fields{"watcher": id}, func(reply incoming) {
		var opening []Notice
		if reply.Error != nil || watching.Err() != nil {
			return
		}
		if undecoded = wire.Decode(reply.Value, &opening); undecoded == nil {
			deliver(opening)
			h.watchers = append(h.watchers, watcher{watching, deliver})
		}
	})
	if err == nil {
		err = undecoded
	}
	if err != nil {
		stop()
	}
	context.AfterFunc(ctx, stop)
	return err
}

func (h *socketHost) Answer(ctx context.Context, answer Answer) error {
	return do(ctx, h.socket, "answer", answer)
}

func (h *socketHost) Sessions(ctx context.Context) ([]Session, error) {
	ctx, cancel := wire.Bound(ctx, wire.ListLimit)
	defer cancel()
	return call[[]Session](ctx, h.socket, "sessions", nil)
}

func (h *socketHost) Revisions(ctx context.Context) (map[string]string, error) {
	ctx, cancel := wire.Bound(ctx, wire.ListLimit)
	defer cancel()
	return call[map[string]string](ctx, h.socket, "revisions", nil)
}

func (h *socketHost) Revision(ctx context.Context, sessionID string) (string, error) {
	return call[string](ctx, h.socket, "revision", fields{"sessionId": sessionID})
}

// Log joins pages, each small enough not to hold up the Harness. A log only grows, so the last
// page's state is true of the whole.
func (h *socketHost) Log(ctx context.Context, query LogQuery) (Log, error) {
	var events []Event
	for {
		next, err := call[Log](ctx, h.socket, "log", query)
		if err != nil {
			return Log{}, err
		}
		events = append(events, next.Events...)
		if !next.More || query.OnePage {
			next.Events = events
			return next, nil
		}
		query.FromSeq = next.NextSeq
	}
}

func (h *socketHost) Create(ctx context.Context, session NewSession) (Header, error) {
	return call[Header](ctx, h.socket, "create", session)
}

func (h *socketHost) Fork(ctx context.Context, sessionID string) (Header, error) {
	return call[Header](ctx, h.socket, "fork", fields{"sessionId": sessionID})
}

func (h *socketHost) Prompt(ctx context.Context, prompt Prompt) error {
	return do(ctx, h.socket, "prompt", prompt)
}

func (h *socketHost) Withdraw(ctx context.Context, sessionID, messageID string) error {
	return do(ctx, h.socket, "withdraw", fields{"sessionId": sessionID, "messageId": messageID})
}

func (h *socketHost) Work(ctx context.Context, sessionID string) (Work, error) {
	work, err := call[Work](ctx, h.socket, "work", fields{"sessionId": sessionID})
	// Jobs and subagents vanish with their services, which would pass for their having ended.
	if err == nil && h.disposed.Load() {
		return Work{}, stopping("work", "what is under way cannot be told")
	}
	return work, err
}

func (h *socketHost) Stop(ctx context.Context, stop Stop) error {
	return do(ctx, h.socket, "stop", stop)
}

func (h *socketHost) KillJobs(ctx context.Context, sessionID string, jobIDs []string) error {
	return do(ctx, h.socket, "killJobs", fields{"sessionId": sessionID, "jobIds": jobIDs})
}

func (h *socketHost) DetachJobs(ctx context.Context, sessionID string, jobIDs []string) error {
	return do(ctx, h.socket, "detachJobs", fields{"sessionId": sessionID, "jobIds": jobIDs})
}

func (h *socketHost) Models(ctx context.Context) (ModelCatalog, error) {
	return call[ModelCatalog](ctx, h.socket, "models", nil)
}

func (h *socketHost) SelectModel(ctx context.Context, sessionID string, choice ModelChoice) error {
	return do(ctx, h.socket, "selectModel", fields{"sessionId": sessionID, "choice": choice})
}

func (h *socketHost) AgentPresets(ctx context.Context) (AgentPresetCatalog, error) {
	return call[AgentPresetCatalog](ctx, h.socket, "agentPresets", nil)
}

func (h *socketHost) PermissionPresets(ctx context.Context) (PermissionCatalog, error) {
	return call[PermissionCatalog](ctx, h.socket, "permissionPresets", nil)
}

func (h *socketHost) Permission(ctx context.Context, sessionID string) (string, error) {
	return call[string](ctx, h.socket, "permission", fields{"sessionId": sessionID})
}

func (h *socketHost) SetPermission(ctx context.Context, sessionID, preset string, durable bool) (string, error) {
	return call[string](ctx, h.socket, "setPermission", fields{"sessionId": sessionID, "preset": preset, "durable": durable})
}

func (h *socketHost) Commands(ctx context.Context, sessionID string) ([]Command, error) {
	return call[[]Command](ctx, h.socket, "commands", fields{"sessionId": sessionID})
}

func (h *socketHost) RunCommand(ctx context.Context, sessionID, line string) (CommandResult, error) {
	ctx, cancel := wire.Bound(ctx, wire.CommandLimit)
	defer cancel()
	return call[CommandResult](ctx, h.socket, "runCommand", fields{"sessionId": sessionID, "line": line})
}

func (h *socketHost) Tools(ctx context.Context) ([]Tool, error) {
	return call[[]Tool](ctx, h.socket, "tools", nil)
}

func (h *socketHost) Workspaces(ctx context.Context) ([]Workspace, error) {
	return call[[]Workspace](ctx, h.socket, "workspaces", nil)
}

func (h *socketHost) WorkspaceSessions(ctx context.Context, workspaceID string) ([]string, error) {
	return call[[]string](ctx, h.socket, "workspaceSessions", fields{"workspaceId": workspaceID})
}

func (h *socketHost) RegisterWorkspace(ctx context.Context, path string) (Workspace, error) {
	return call[Workspace](ctx, h.socket, "registerWorkspace", fields{"path": path})
}

func (h *socketHost) Archived(ctx context.Context) ([]string, error) {
	return call[[]string](ctx, h.socket, "archived", nil)
}

func (h *socketHost) Archive(ctx context.Context, sessionID string, stopActivity bool) error {
	return do(ctx, h.socket, "archive", fields{"sessionId": sessionID, "stopActivity": stopActivity})
}

func (h *socketHost) Unarchive(ctx context.Context, sessionID string) error {
	return do(ctx, h.socket, "unarchive", fields{"sessionId": sessionID})
}
