package install_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

// manifest reads the package.json in a directory of the checkout.
func manifest(t *testing.T, dir string) gjson.Result {
	t.Helper()
	return gjson.Parse(rig.ReadFile(t, filepath.Join(rig.Tools(t).Root, dir, "package.json")))
}

// The current Harness line cannot be installed for tests, so this holds both bundles to its install rules as read.
func TestManifestsFitInstallBundle(t *testing.T) {
	t.Parallel()
	for dir, rowPackage := range map[string]string{".": manifest(t, ".").Get("name").Str, "selfcheck": "@deepseek-ai/dsh-mcp-client"} {
		m := manifest(t, dir)
		for _, key := range []string{"scripts", "dependencies", "optionalDependencies", "peerDependencies", "engines.dsh"} {
			if m.Get(key).Exists() {
				t.Errorf("%s/package.json has %s", dir, key)
			}
		}
		patch := filepath.Clean(m.Get("dsh.bundle.patch").Str)
		if !covers(m.Get("files"), patch) {
			t.Errorf("%s/package.json does not ship %s", dir, patch)
		}
		rig.Contains(t, rig.ReadFile(t, filepath.Join(rig.Tools(t).Root, dir, patch)), "- insert:", "name: '"+rowPackage+"'")
	}
}

func TestEveryInputOfTheBinaryIsShippedAndFingerprinted(t *testing.T) {
	t.Parallel()
	root := rig.Tools(t).Root
	sources := gjson.Get(rig.ReadFile(t, filepath.Join(root, "dsh.bundle")), "build.sources")
	shipped := manifest(t, ".").Get("files")
	const format = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{println .}}{{end}}{{range .EmbedFiles}}{{$.Dir}}/{{println .}}{{end}}{{end}}`
	var inputs []string
	for line := range strings.Lines(run(t, root, "go", "list", "-deps", "-f", format, "./cmd/dsh-mcp")) {
		if input, ok := strings.CutPrefix(strings.TrimSpace(line), root+"/"); ok {
			inputs = append(inputs, input)
		}
	}
	if !slices.Contains(inputs, "cmd/dsh-mcp/main.go") {
		t.Fatalf("inputs = %v", inputs)
	}
	for _, input := range inputs {
		if !covers(sources, input) {
			t.Errorf("add %s to build.sources in dsh.bundle", input)
		}
		if !covers(shipped, input) && input != "package.json" {
			t.Errorf("add %s to files in package.json", input)
		}
	}
}

func covers(paths gjson.Result, file string) bool {
	return slices.ContainsFunc(paths.Array(), func(path gjson.Result) bool { return strings.HasPrefix(file+"/", path.Str+"/") })
}
