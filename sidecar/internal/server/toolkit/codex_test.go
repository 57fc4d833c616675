package toolkit

import (
	"context"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"dsh-mcp/sidecar/internal/auth/access"
)

// callerSet has one tool, which takes a folder and keeps its caller.
func callerSet(caller *access.Caller) *Set {
	return &Set{Tools: []Tool{Define(Tool{Name: "zdo", Params: []Param{Folder("what", "")}}, func(_ context.Context, call *Call, _ struct{}) (struct{}, error) {
		*caller = call.Caller
		return struct{}{}, nil
	})}}
}

func TestWhatCodexTells(t *testing.T) {
	top := directory(t.TempDir())
	for _, dir := range []string{"repo/a b/.git", "extra", "bridge"} {
		if err := os.MkdirAll(filepath.Join(top, dir), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	const readAll = `{"path":{"type":"special","value":{"kind":"root"}},"access":"read"}`
	turn := func(mode string) string {
		return `"x-codex-turn-metadata":{"sandbox_mode":"` + mode + `","workspaces":{"TOP/repo":{}}}`
	}
	profile := func(entries ...string) string {
		return `"codex/sandbox-state-meta":{"sandboxCwd":"file://TOP/repo/a%20b","permissionProfile":{"type":"managed",` +
			`"file_system":{"type":"restricted","entries":[` + strings.Join(entries, ",") + `]}}}`
	}
	entry := func(path, access string) string {
		return `{"path":{"type":"path","path":"TOP/` + path + `"},"access":"` + access + `"}`
	}
	for name, c := range map[string]struct{ meta, project, mode, writable string }{
		"read-only": {turn("read-only") + "," + profile(readAll), "repo/a b", "read-only", ""},
		"workspace-write": {
			turn("workspace-write") + "," + profile(readAll, entry("repo/a b", "write"), entry("extra", "write"), entry("repo/a b/.git", "read")),
			"repo/a b", "workspace-write", "repo/a b,extra",
		},
		"the project by name": {
			profile(entry("repo", "read"), `{"path":{"type":"special","value":{"kind":"project_roots"}},"access":"write"}`),
			"repo/a b", "workspace-write", "repo/a b,repo/a b/.git",
		},
		"a profile that writes nowhere": {turn("workspace-write") + "," + profile(readAll), "repo/a b", "read-only", ""},
		"only a mode":                   {turn("workspace-write"), "repo", "workspace-write", "repo,repo/a b,repo/a b/.git"},
		"metadata as a string":          {`"x-codex-turn-metadata":"{\"sandbox_mode\":\"workspace-write\"}"`, "bridge", "workspace-write", "bridge"},
		"full access": {
			turn("danger-full-access") + `,"codex/sandbox-state-meta":{"sandboxCwd":"file://TOP/gone","permissionProfile":{"type":"disabled"}}`,
			"repo", "", "repo,repo/a b,repo/a b/.git,extra,bridge",
		},
	} {
		var caller access.Caller
		post(t.Context(), callerSet(&caller), call("", `,"_meta":{`+strings.ReplaceAll(c.meta, "TOP", top)+`}`), ProjectHeader, url.PathEscape(top+"/bridge"))
		var mode string
		if caller.Sandbox != nil {
			mode = caller.Sandbox.Mode
		}
		var writable []string
		for _, dir := range []string{"repo", "repo/a b", "repo/a b/.git", "extra", "bridge"} {
			if caller.Sandbox.MayWrite(filepath.Join(top, dir)) {
				writable = append(writable, dir)
			}
		}
		if caller.Project != filepath.Join(top, c.project) || mode != c.mode || strings.Join(writable, ",") != c.writable {
			t.Errorf("%s: project %s, mode %q, writes in %q", name, caller.Project, mode, writable)
		}
	}
}

func TestAClientThatNeverListsItsRootsIsStillServed(t *testing.T) {
	project := directory(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		var caller access.Caller
		got := post(t.Context(), callerSet(&caller), call("", ""), "Accept", streamType, RootsHeader, "1", ProjectHeader, project).Body.String()
		if !strings.Contains(got, `"roots/list"`) || caller.Project != project {
			t.Errorf("project %q after %s", caller.Project, got)
		}
	})
}

func TestFileURIs(t *testing.T) {
	for _, c := range []struct{ goos, uri, want string }{
		{"linux", "file:///a%20b/%E4%BC%9A", "/a b/会"},
		{"linux", "file://localhost/a", "/a"},
		{"linux", "file:///100%/c#?", "/100%/c#?"},
		{"linux", "/a%20b", "/a%20b"},
		{"windows", "file:///c%3A/Users/x", `c:\Users\x`},
		{"windows", `file://C:\Users\x`, `C:\Users\x`},
		{"windows", "file://wsl.localhost/Debian/x", `\\wsl.localhost\Debian\x`},
	} {
		if got := localPath(c.uri, c.goos); got != c.want {
			t.Errorf("%s on %s is %s, want %s", c.uri, c.goos, got, c.want)
		}
	}
}
