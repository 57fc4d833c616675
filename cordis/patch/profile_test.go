package patch_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"dsh-mcp/cordis/patch"
)

func TestProfilesWith(t *testing.T) {
	home := t.TempDir()
	if names, err := patch.ProfilesWith(home, "ours"); names != nil || err != nil {
		t.Fatalf("an empty home gave %v, %v", names, err)
	}
	for path, text := range map[string]string{
		"web/package.json":      `{"dsh":{"profile":{"bundles":["base","ours"]}}}`,
		"alpha/package.json":    `{"dsh":{"profile":{"bundles":["ours"]}}}`,
		"headless/package.json": `{"dependencies":{"ours":"1"},"dsh":{"profile":{"bundles":["base"]}}}`,
		"broken/package.json":   `{"dsh":`,
		"node_modules/x":        "",
		".DS_Store":             "",
	} {
		path = patch.ProfileDir(home, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if names, err := patch.ProfilesWith(home, "ours"); err != nil || !slices.Equal(names, []string{"alpha", "web"}) {
		t.Errorf("got %v, %v", names, err)
	}
	if _, err := patch.ProfilesWith(home, "other"); err == nil || !strings.Contains(err.Error(), "broken") {
		t.Errorf("the manifest that might have had the bundle is not named: %v", err)
	}
}
