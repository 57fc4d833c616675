package dshtools

import (
	"context"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/textmatch"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

type presetsResult struct {
	DefaultPreset string                    `json:"defaultPreset"`
	Count         int                       `json:"count"`
	Presets       []cordis.PermissionPreset `json:"presets"`
}

func (t *tools) listPermissionPresets() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_list_permission_presets", Title: "List permission presets", Hints: toolkit.ReadOnly,
		Description: "List the values that permissionPreset takes, and the default.",
	}, func(ctx context.Context, _ *toolkit.Call, _ none) (presetsResult, error) {
		catalog, err := t.Engine.Browse.PermissionPresets(ctx)
		return presetsResult{DefaultPreset: catalog.Default, Count: len(catalog.Presets), Presets: orEmpty(catalog.Presets)}, err
	})
}

type toolsInput struct {
	Query string `json:"query"`
	Limit int    `json:"limit"`
}

type toolsResult struct {
	Count     int           `json:"count"`
	Total     int           `json:"total"`
	Truncated bool          `json:"truncated,omitempty"`
	Query     string        `json:"query,omitempty"`
	Tools     []cordis.Tool `json:"tools"`
}

func (t *tools) listTools() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_list_tools", Title: "List the Harness's tools", Hints: toolkit.ReadOnly,
		Description: "List the tools that the Harness's own agent has. They cannot be called from here.",
		Params: []toolkit.Param{
			toolkit.String("query", "Text in the name or description."),
			toolkit.Integer("limit", "Most tools; 0 is all.").Range(0, 5000).Default(0),
		},
	}, func(ctx context.Context, _ *toolkit.Call, in toolsInput) (toolsResult, error) {
		all, err := t.Engine.Browse.Tools(ctx)
		result := toolsResult{Total: len(all), Query: in.Query, Tools: orEmpty(all)}
		if in.Query != "" {
			result.Tools = slices.DeleteFunc(result.Tools, func(tool cordis.Tool) bool {
				return !textmatch.Contains(tool.Name, in.Query) && !textmatch.Contains(tool.Description, in.Query)
			})
		}
		if result.Truncated = in.Limit > 0 && len(result.Tools) > in.Limit; result.Truncated {
			result.Tools = result.Tools[:in.Limit]
		}
		result.Count = len(result.Tools)
		return result, err
	})
}

type modelShape struct {
	// Model is the value for the model argument.
	Model         string   `json:"model"`
	Provider      string   `json:"provider"`
	ID            string   `json:"id"`
	Name          string   `json:"name,omitempty"`
	Efforts       []string `json:"efforts"`
	DefaultEffort string   `json:"defaultEffort,omitempty"`
	TextOnly      bool     `json:"textOnly,omitempty"`
}

type modelsResult struct {
	Default      cordis.ModelChoice   `json:"default"`
	Models       []modelShape         `json:"models"`
	AgentPresets []cordis.AgentPreset `json:"agentPresets"`
	Failures     map[string]string    `json:"failures,omitempty"`
}

func (t *tools) listModels() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_list_models", Title: "List models and agent presets", Hints: toolkit.ReadOnly,
		Description: "List the values that model, reasoningEffort and agentPreset take, and the default model.",
	}, func(ctx context.Context, call *toolkit.Call, _ none) (modelsResult, error) {
		catalog, err := t.Engine.Browse.Models(ctx)
		if err != nil {
			return modelsResult{}, err
		}
		presets, err := t.Engine.Browse.AgentPresets(ctx)
		if err != nil {
			call.Note("The agent presets could not be listed: %v.", err)
		}
		return modelsResult{
			Default: catalog.Default, AgentPresets: orEmpty(presets.Presets), Failures: catalog.Failures,
			Models: mapped(catalog.Models, func(model *cordis.Model) modelShape {
				return modelShape{
					Model: model.Provider + "/" + model.ID, Provider: model.Provider, ID: model.ID, Name: model.Name,
					Efforts: orEmpty(model.Efforts), DefaultEffort: model.DefaultEffort, TextOnly: model.TextOnly,
				}
			}),
		}, nil
	})
}

type workspacesResult struct {
	Count      int                `json:"count"`
	Workspaces []cordis.Workspace `json:"workspaces"`
}

func (t *tools) listWorkspaces() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_list_workspaces", Title: "List workspaces", Hints: toolkit.ReadOnly,
		Description: "List the directories in the Harness's sidebar. A session whose cwd is one of them is filed under it.",
	}, func(ctx context.Context, call *toolkit.Call, _ none) (workspacesResult, error) {
		workspaces, err := t.Engine.Browse.Workspaces(ctx, call.Caller)
		return workspacesResult{Count: len(workspaces), Workspaces: orEmpty(workspaces)}, err
	})
}
