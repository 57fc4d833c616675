package rig

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// PatchFile is the profile's cordis.patch.yml.
func (h *Harness) PatchFile() string { return filepath.Join(h.ProfileDir, "cordis.patch.yml") }

// WriteConfig replaces our row's config and keeps Options.Patch. A running Harness reloads the row.
func (h *Harness) WriteConfig(t T, config Object) {
	t.Helper()
	patch := h.options.Patch
	if config != nil {
		encoded, err := json.Marshal(config)
		Must(t, err)
		patch = "- id: dsh-mcp-server\n  config: " + string(encoded) + "\n" + patch
	}
	h.WritePatch(t, patch)
}

// WritePatch replaces the whole patch file in one step, so that the Harness never reads half of it.
func (h *Harness) WritePatch(t T, yaml string) {
	t.Helper()
	if strings.TrimSpace(yaml) == "" {
		yaml = "[]\n"
	}
	WriteFile(t, h.PatchFile()+".new", yaml)
	Must(t, os.Rename(h.PatchFile()+".new", h.PatchFile()))
}

// Reconfigure writes a config that differs from the present one, and returns the endpoint of the new activation.
func (h *Harness) Reconfigure(t T, config Object) gjson.Result {
	t.Helper()
	old := h.Endpoint(t).Get("instanceId").Str
	h.WriteConfig(t, config)
	return h.AwaitEndpoint(t, func(endpoint gjson.Result) bool { return endpoint.Get("instanceId").Str != old })
}

// Plugin runs "dsh plugin --profile PROFILE args..." and returns its output.
func (h *Harness) Plugin(t T, args ...string) string {
	t.Helper()
	output, err := h.Exec(Tools(t).Program("dsh"), append([]string{"plugin", "--profile", h.Profile}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("dsh plugin %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return string(output)
}

func (h *Harness) install(t T) {
	t.Helper()
	var bundles []string
	if h.options.Bundles == nil && !h.options.NoBundle {
		bundles = []string{Bundle(t)}
	}
	for name, file := range webProfile(t, h, bundles) {
		path := filepath.Join(h.ProfileDir, name)
		if file.link == "" {
			WriteFile(t, path, file.content)
			continue
		}
		Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		Must(t, os.Symlink(file.link, path))
	}
	if h.options.Bundles != nil {
		h.Plugin(t, append([]string{"add"}, h.options.Bundles...)...)
	}
	h.WriteConfig(t, h.options.Config)
}

type profileFile struct{ content, link string }

var (
	webProfilesMu sync.Mutex
	webProfiles   = map[string]map[string]profileFile{}
)

// webProfile returns the files that a real "dsh plugin add" makes. That takes seconds, so it runs once for each process.
func webProfile(t T, h *Harness, bundles []string) map[string]profileFile {
	t.Helper()
	webProfilesMu.Lock()
	defer webProfilesMu.Unlock()
	key := strings.Join(bundles, "\n")
	if webProfiles[key] == nil {
		home := filepath.Join(h.scratch, "template")
		args := []string{"plugin", "--profile", "web", "install"}
		if bundles != nil {
			args = append([]string{"plugin", "--profile", "web", "add"}, bundles...)
		}
		cmd := h.Exec(Tools(t).Program("dsh"), args...)
		cmd.Env = append(cmd.Env, "DSH_HOME="+home, "PATH="+Tools(t).Path())
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("making the web profile: %v\n%s", err, output)
		}
		webProfiles[key] = readProfile(t, filepath.Join(home, "profiles", "web"))
	}
	return webProfiles[key]
}

func readProfile(t T, dir string) map[string]profileFile {
	files := map[string]profileFile{}
	Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch path := filepath.Join(dir, name); {
		case err != nil || entry.IsDir():
			return err
		case isPnpmState(entry.Name()):
		case entry.Type()&fs.ModeSymlink != 0:
			target, err := filepath.EvalSymlinks(path)
			files[name] = profileFile{link: target}
			return err
		default:
			files[name] = profileFile{content: ReadFile(t, path)}
		}
		return nil
	}))
	return files
}

// isPnpmState tells the files that tie an install to its place and store. pnpm writes them anew.
func isPnpmState(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasSuffix(name, "lock.yaml")
}
