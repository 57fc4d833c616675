package webapi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/cordis/internal/wire"
)

// stockApproval has the stock presets, each named after its sandbox. The API tells only names.
var stockApproval = map[string]string{"read-only": "ask", "workspace-write": "ask", "danger-full-access": "never"}

func (h *host) Describe(ctx context.Context) (cordis.Description, error) {
	native, err := call[fields](ctx, h, "host.describe", fields{})
	if err != nil {
		return cordis.Description{}, err
	}
	cwd, _ := native["cwd"].(string)
	description := cordis.Description{Line: "web", Cwd: cwd, Native: native}
	// Only a session tells the image limits, which are the same for all.
	rows, err := h.rows(ctx)
	for i := range rows {
		description.Images = cmp.Or(description.Images, rows[i].Projections.Values.ImageLimits)
	}
	return description, err
}

func (h *host) AgentPresets(ctx context.Context) (catalog cordis.AgentPresetCatalog, err error) {
	if catalog.Native, err = call[json.RawMessage](ctx, h, "agentPreset.list", fields{}); err == nil {
		err = wire.Decode(catalog.Native, &catalog)
	}
	return catalog, err
}

func (h *host) Tools(context.Context) ([]cordis.Tool, error) { return nil, unavailable("list tools") }

// PermissionPresets reads the choices off the schema of the setting that holds the default.
func (h *host) PermissionPresets(ctx context.Context) (cordis.PermissionCatalog, error) {
	setting, err := settings[struct{ DefaultPreset string }](ctx, h, "permission")
	if err != nil {
		return cordis.PermissionCatalog{}, err
	}
	var schema struct {
		Refs map[int]struct{ Type, Value string }
	}
	err = wire.Decode(setting.Schema, &schema)
	catalog := cordis.PermissionCatalog{Default: setting.Value.DefaultPreset}
	for _, key := range slices.Sorted(maps.Keys(schema.Refs)) {
		if node := schema.Refs[key]; node.Type == "const" {
			preset := cordis.PermissionPreset{Value: node.Value, Name: node.Value, Approval: stockApproval[node.Value]}
			if preset.Approval != "" {
				preset.Sandbox = node.Value
			}
			catalog.Presets = append(catalog.Presets, preset)
		}
	}
	return catalog, err
}

func (h *host) Permission(ctx context.Context, sessionID string) (string, error) {
	if err := h.wake(ctx, sessionID); err != nil {
		return "", err
	}
	page, err := call[historyPage](ctx, h, "session.history", fields{"sessionId": sessionID, "maxMessages": 1})
	preset := page.Projections.Values.Permissions.CurrentValue
	if err == nil && preset == "" {
		err = unavailable("read a permission without the permissionPresets service")
	}
	return preset, err
}

func (h *host) SetPermission(ctx context.Context, sessionID, preset string, durable bool) (string, error) {
	result, err := h.RunCommand(ctx, sessionID, "/permission "+preset)
	if err != nil {
		return "", err
	}
	if result.Kind != "success" {
		return "", &cordis.Error{Code: "command-error", Message: result.Text}
	}
	if durable {
		// A Harness that cannot export has still made the change, and stores it by itself.
		if err := except(cordis.CodeNotStored, h.flush(ctx, sessionID)); err != nil {
			return "", err
		}
	}
	return h.Permission(ctx, sessionID)
}

func (h *host) Commands(ctx context.Context, sessionID string) ([]cordis.Command, error) {
	return call[[]cordis.Command](ctx, h, "commands/list", fields{"args": fields{"agentId": sessionID}})
}

func (h *host) RunCommand(ctx context.Context, sessionID, line string) (cordis.CommandResult, error) {
	ctx, cancel := wire.Bound(ctx, wire.CommandLimit)
	defer cancel()
	ran, err := call[struct {
		CommandID string
		Result    cordis.CommandResult
	}](ctx, h, "commands/execute", fields{"args": fields{"agentId": sessionID, "line": line, "images": []any{}}})
	if err == nil && ran.CommandID == "" {
		err = &cordis.Error{Code: cordis.CodeUnknownCommand, Message: "the session has no such slash command"}
	}
	ran.Result.CommandID = ran.CommandID
	return ran.Result, err
}

type workspace struct {
	cordis.Workspace
	SessionIDs []string
}

func (w workspace) counted() cordis.Workspace {
	w.SessionCount = len(w.SessionIDs)
	return w.Workspace
}

type registry struct {
	Items              []workspace
	ArchivedSessionIDs []string
}

func (h *host) registry(ctx context.Context) (registry, error) {
	return call[registry](ctx, h, "workspace.list", fields{})
}

func (h *host) Workspaces(ctx context.Context) ([]cordis.Workspace, error) {
	all, err := h.registry(ctx)
	workspaces := make([]cordis.Workspace, len(all.Items))
	for i, w := range all.Items {
		workspaces[i] = w.counted()
	}
	return workspaces, err
}

func (h *host) WorkspaceSessions(ctx context.Context, workspaceID string) ([]string, error) {
	all, err := h.registry(ctx)
	if err != nil {
		return nil, err
	}
	for _, w := range all.Items {
		if w.ID == workspaceID {
			return w.SessionIDs, nil
		}
	}
	return nil, &cordis.Error{Code: "workspace-not-found", Message: fmt.Sprintf("workspace %q not found", workspaceID)}
}

func (h *host) RegisterWorkspace(ctx context.Context, path string) (cordis.Workspace, error) {
	created, err := call[struct{ Workspace workspace }](ctx, h, "workspace.create", fields{"path": path})
	return created.Workspace.counted(), err
}

func (h *host) Archived(ctx context.Context) ([]string, error) {
	all, err := h.registry(ctx)
	return all.ArchivedSessionIDs, err
}

func (h *host) Archive(ctx context.Context, sessionID string, _ bool) error {
	return h.do(ctx, "workspace.archiveSession", fields{"sessionId": sessionID})
}

func (h *host) Unarchive(context.Context, string) error { return unavailable("unarchive a session") }
