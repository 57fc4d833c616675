package cordis

import "encoding/json"

// Description says what a Harness is and lacks.
type Description struct {
	// Line names the adapter in use: "apiProxy", "sessionController" or "web".
	Line    string `json:"line"`
	Version string `json:"version,omitempty"`
	// Cwd is where a session works when its creator names no directory.
	Cwd string `json:"cwd"`
	// Missing names the optional services that are not mounted.
	Missing []string `json:"missing,omitempty"`
	// Images is zero where the Harness does not tell its limits.
	Images ImageLimits `json:"images"`
	// Native is the Harness's own description of itself, where it has one.
	Native map[string]any `json:"native,omitempty"`
}

// ImageLimits bound the images of one prompt. Zero means unknown.
type ImageLimits struct {
	MaxImageBytes        int64 `json:"maxImageBytes,omitempty"`
	MaxImagesPerMessage  int   `json:"maxImagesPerMessage,omitempty"`
	MaxMessageImageBytes int64 `json:"maxMessageImageBytes,omitempty"`
	MaxImageDimension    int   `json:"maxImageDimension,omitempty"`
}

// ModelChoice names a model and, optionally, how hard it thinks.
type ModelChoice struct {
	Provider        string `json:"provider"`
	Model           string `json:"model"`
	ReasoningEffort string `json:"reasoningEffort,omitempty"`
}

// ModelCatalog is what the Harness's model picker shows.
type ModelCatalog struct {
	Default ModelChoice `json:"default"`
	Models  []Model     `json:"models"`
	// Failures maps each provider whose models could not be listed to the reason.
	Failures map[string]string `json:"failures,omitempty"`
	// Native is the Harness's own value, {groups, failures}, unchanged.
	Native json.RawMessage `json:"native,omitempty"`
}

// Model is one entry of a [ModelCatalog].
type Model struct {
	Provider      string   `json:"provider"`
	ID            string   `json:"id"`
	Name          string   `json:"name,omitempty"`
	Efforts       []string `json:"efforts,omitempty"`
	DefaultEffort string   `json:"defaultEffort,omitempty"`
	// TextOnly is set only where the Harness says that the model takes no images.
	TextOnly bool `json:"textOnly,omitempty"`
}

// AgentPresetCatalog lists the agent presets.
type AgentPresetCatalog struct {
	Presets []AgentPreset `json:"presets"`
	// Native is the Harness's own value, unchanged.
	Native json.RawMessage `json:"native,omitempty"`
}

// AgentPreset is a set of tools and instructions that a session is made with.
type AgentPreset struct {
	ID          string `json:"id"`
	Name        string `json:"name,omitempty"`
	Description string `json:"description,omitempty"`
	IsDefault   bool   `json:"isDefault,omitempty"`
}

// PermissionCatalog lists the permission presets.
type PermissionCatalog struct {
	Default string             `json:"default"`
	Presets []PermissionPreset `json:"presets"`
}

// PermissionPreset pairs a sandbox mode with an approval policy.
type PermissionPreset struct {
	Value       string `json:"value"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Sandbox     string `json:"sandbox,omitempty"`
	Approval    string `json:"approval,omitempty"`
}

// Command is a slash command.
type Command struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Input       json.RawMessage `json:"input,omitempty"`
}

// CommandResult is how a slash command ended: Kind is "success" or "error".
type CommandResult struct {
	CommandID      string `json:"commandId"`
	Kind           string `json:"kind"`
	Text           string `json:"text,omitempty"`
	SourceEventSeq *int64 `json:"sourceEventSeq,omitempty"`
}

// Tool is a tool that the Harness offers to its models.
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description"`
}

// Workspace is a directory in the Harness's sidebar.
type Workspace struct {
	ID           string `json:"workspaceId"`
	Path         string `json:"path"`
	Title        string `json:"title"`
	SessionCount int    `json:"sessionCount"`
}
