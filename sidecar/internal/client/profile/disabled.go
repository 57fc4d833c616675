package profile

import (
	"path/filepath"

	"gopkg.in/yaml.v3"

	"dsh-mcp/cordis/patch"
	"dsh-mcp/sidecar/internal/base/file"
)

// DisabledIn returns the patch file that turns our row off, if one does. A !!js value cannot be followed.
func (p Profile) DisabledIn() (path string) {
	for _, dir := range []string{patch.ProfileDir(p.Home, p.Name), p.Home} {
		var entries []struct {
			ID       string
			Disabled yaml.Node
		}
		// A file that cannot be used is for [Profile.Read] to report.
		layer, _ := file.ReadDocument(filepath.Join(dir, patch.FileName))
		_ = yaml.Unmarshal([]byte(layer.Text), &entries)
		for _, entry := range entries {
			var disabled bool
			if entry.ID != row.ID || entry.Disabled.IsZero() {
				continue
			}
			if path = ""; entry.Disabled.Decode(&disabled) == nil && disabled {
				path = layer.Path
			}
		}
	}
	return path
}
