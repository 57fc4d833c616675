package fake

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"dsh-mcp/cordis"
)

// The models on offer, all of one provider. Only the last takes images.
const (
	Provider     = "deepseek-official"
	DefaultModel = "deepseek-v4-flash"
	OtherModel   = "deepseek-v4-pro"
	ImageModel   = "eye"
)

const (
	readOnly          = "read-only"
	workspaceWrite    = "workspace-write"
	fullAccess        = "danger-full-access"
	defaultPermission = workspaceWrite
)

var (
	defaultModel = cordis.ModelChoice{Provider: Provider, Model: DefaultModel}
	efforts      = []string{"off", "high", "max"}
	// The first is the default.
	agentPresets = []string{"standard", "code", "minimal", "cordis"}
	permissions  = []string{readOnly, workspaceWrite, fullAccess}
)

type object = map[string]any

func (c *Conn) Describe(ctx context.Context) (cordis.Description, error) {
	return get(ctx, c, "Describe", "", func() (cordis.Description, error) {
		images := cordis.ImageLimits{MaxImageBytes: 3_670_016, MaxImagesPerMessage: 20, MaxImageDimension: 2000}
		return cordis.Description{Line: "apiProxy", Version: "0.1.0-rc.8", Cwd: c.h.Cwd, Images: images}, nil
	})
}

func (c *Conn) Models(ctx context.Context) (cordis.ModelCatalog, error) {
	return get(ctx, c, "Models", "", func() (cordis.ModelCatalog, error) {
		catalog := cordis.ModelCatalog{Default: defaultModel}
		for _, id := range []string{DefaultModel, OtherModel, ImageModel} {
			catalog.Models = append(catalog.Models, cordis.Model{Provider: Provider, ID: id, Name: id, Efforts: efforts, DefaultEffort: "high", TextOnly: id != ImageModel})
		}
		catalog.Native = json.RawMessage(toJSON(object{"groups": []object{{"id": Provider, "models": catalog.Models}}, "failures": []object{}}))
		return catalog, nil
	})
}

// SelectModel accepts any model's name, as rc.8 does.
func (c *Conn) SelectModel(ctx context.Context, sessionID string, choice cordis.ModelChoice) error {
	_, err := woken(ctx, c, "SelectModel", sessionID, func(s *session) (any, error) {
		if choice.Provider != Provider || choice.ReasoningEffort != "" && !slices.Contains(efforts, choice.ReasoningEffort) {
			return nil, refusal(cordis.CodeModelUnavailable, "no adapter serves %+v", choice)
		}
		s.choice = &choice
		return nil, nil
	})
	return err
}

func (c *Conn) AgentPresets(ctx context.Context) (cordis.AgentPresetCatalog, error) {
	return get(ctx, c, "AgentPresets", "", func() (catalog cordis.AgentPresetCatalog, _ error) {
		for i, id := range agentPresets {
			catalog.Presets = append(catalog.Presets, cordis.AgentPreset{ID: id, Name: id, IsDefault: i == 0})
		}
		catalog.Native = json.RawMessage(toJSON(object{"presets": catalog.Presets}))
		return catalog, nil
	})
}

// Unconfined names what the real presets have. Here the sandbox holds in all of them.
func (c *Conn) Unconfined(ctx context.Context, agentPreset string) ([]string, error) {
	return get(ctx, c, "Unconfined", "", func() ([]string, error) {
		preset, err := presetOrDefault(agentPreset)
		return map[string][]string{
			"minimal": {"str_replace_editor"}, "code": {"run_code"}, "cordis": {"cordis_define", "cordis_run", "cordis_stop", "cordis_undefine"},
		}[preset], err
	})
}

func presetOrDefault(name string) (string, error) {
	if name = cmp.Or(name, agentPresets[0]); !slices.Contains(agentPresets, name) {
		return "", refusal(cordis.CodeAgentPresetNotFound, "agent preset %q not found", name)
	}
	return name, nil
}

func (c *Conn) PermissionPresets(ctx context.Context) (cordis.PermissionCatalog, error) {
	return get(ctx, c, "PermissionPresets", "", func() (cordis.PermissionCatalog, error) {
		catalog := cordis.PermissionCatalog{Default: defaultPermission}
		for _, name := range permissions {
			preset := cordis.PermissionPreset{Value: name, Name: name, Sandbox: name, Approval: "ask"}
			if name == fullAccess {
				preset.Approval = "never"
			}
			catalog.Presets = append(catalog.Presets, preset)
		}
		return catalog, nil
	})
}

func (c *Conn) Permission(ctx context.Context, sessionID string) (string, error) {
	return woken(ctx, c, "Permission", sessionID, func(s *session) (string, error) { return s.permission, nil })
}

func (c *Conn) SetPermission(ctx context.Context, sessionID, preset string, durable bool) (string, error) {
	return woken(ctx, c, "SetPermission", sessionID, func(s *session) (string, error) {
		if !slices.Contains(permissions, preset) {
			return "", refusal("internal", "unknown permission preset %q", preset)
		}
		if preset != s.permission {
			s.setPermission(preset)
		}
		if durable {
			s.flush()
		}
		return preset, nil
	})
}

func (c *Conn) Commands(ctx context.Context, sessionID string) ([]cordis.Command, error) {
	return woken(ctx, c, "Commands", sessionID, func(*session) ([]cordis.Command, error) {
		return []cordis.Command{
			{Name: "compact", Description: "Compact the conversation"},
			{Name: "goal", Description: "Set a goal", Input: json.RawMessage(`{"hint":"<objective>"}`)},
			{Name: "permission", Description: "Switch the permission preset", Input: json.RawMessage(`{"hint":"<preset>"}`)},
		}, nil
	})
}

func (c *Conn) RunCommand(ctx context.Context, sessionID, line string) (cordis.CommandResult, error) {
	return woken(ctx, c, "RunCommand", sessionID, func(s *session) (cordis.CommandResult, error) {
		name, input, _ := strings.Cut(line, " ")
		var done bool
		switch name {
		case "/compact":
			done = !s.running
		case "/goal":
			done = input != "" && !s.createGoal(arguments{Objective: input}).IsError
			s.planRound()
		case "/permission":
			if done = slices.Contains(permissions, input); done {
				s.setPermission(input)
			}
		default:
			return cordis.CommandResult{}, refusal(cordis.CodeUnknownCommand, "the session has no such slash command")
		}
		if !done {
			return cordis.CommandResult{CommandID: c.h.newID("command"), Kind: "error", Text: "cannot run " + line}, nil
		}
		return cordis.CommandResult{CommandID: c.h.newID("command"), Kind: "success", Text: "ran " + line}, nil
	})
}

func (c *Conn) Tools(ctx context.Context) ([]cordis.Tool, error) {
	return get(ctx, c, "Tools", "", func() (list []cordis.Tool, _ error) {
		for _, name := range slices.Sorted(maps.Keys(stockTools())) {
			list = append(list, cordis.Tool{Name: name, Description: "The " + name + " tool"})
		}
		return list, nil
	})
}
