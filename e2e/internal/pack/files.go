// Package pack knows what a release of the bundle holds, and packs it.
package pack

import (
	"io/fs"
	"os"
	"path/filepath"
)

// allowed is every file of a release but the binary. Tests run on a copy of exactly these.
var allowed = []string{
	"package.json", "cordis.patch.yml", "dsh.bundle", "LICENSE", "README*.md",
	"bundle/*.js", "bin/*.mjs", "selfcheck/package.json", "selfcheck/cordis.patch.yml", "docs/*.md",
	".agents/plugins/*.json", ".claude-plugin/*.json", "clients/dsh-mcp/.*-plugin/*.json",
	"clients/dsh-mcp/commands/*.md", "clients/dsh-mcp/scripts/*.mjs", "clients/dsh-mcp/skills/*/SKILL.md",
}

// Files returns the release's files in the checkout at root, by slash-separated relative path.
func Files(root string) (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, pattern := range allowed {
		names, err := fs.Glob(os.DirFS(root), pattern)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if files[name], err = os.ReadFile(filepath.Join(root, name)); err != nil {
				return nil, err
			}
		}
	}
	return files, nil
}
