package browse

import (
	"context"

	"dsh-mcp/cordis"
)

// Describe reports the Harness's line, defaults and missing services.
func (b *Browser) Describe(ctx context.Context) (cordis.Description, error) {
	return b.Host.Describe(ctx)
}

// Models lists the models on offer. Its default is what a new session of ours gets.
func (b *Browser) Models(ctx context.Context) (cordis.ModelCatalog, error) {
	catalog, err := b.Host.Models(ctx)
	if b.Config.DefaultModel != nil {
		catalog.Default = *b.Config.DefaultModel
	}
	return catalog, err
}

// AgentPresets lists the agent presets.
func (b *Browser) AgentPresets(ctx context.Context) (cordis.AgentPresetCatalog, error) {
	return b.Host.AgentPresets(ctx)
}

// PermissionPresets lists the permission presets.
func (b *Browser) PermissionPresets(ctx context.Context) (cordis.PermissionCatalog, error) {
	return b.Host.PermissionPresets(ctx)
}

// Tools lists the tools that the Harness offers to its models.
func (b *Browser) Tools(ctx context.Context) ([]cordis.Tool, error) { return b.Host.Tools(ctx) }
