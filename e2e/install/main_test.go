// Package install_test installs the bundle in each way that users do, outside the checkout.
package install_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/e2e/internal/toolchain"
	"dsh-mcp/internal/model"
)

func TestMain(m *testing.M) {
	code := rig.Main(m)
	_ = os.RemoveAll(dist)
	os.Exit(code)
}

var dist string

// release runs make dist's program for this platform, and returns its path.
var release = sync.OnceValues(func() (string, error) {
	root, err := toolchain.Root()
	if err != nil {
		return "", err
	}
	if dist, err = os.MkdirTemp("", "dsh-mcp-dist-"); err != nil {
		return "", err
	}
	cmd := exec.Command("go", "run", "./e2e/cmd/dist", "-into", dist, thisPlatform)
	cmd.Dir, cmd.Stderr = root, os.Stderr
	path, err := cmd.Output()
	return strings.TrimSpace(string(path)), err
})

// warmGoCache keeps tests that build at once from each compiling everything: after it they only link.
func warmGoCache(t *testing.T) {
	rig.SkipIfShort(t)
	t.Helper()
	_, err := release()
	rig.Must(t, err)
}

// pathWithoutGo returns a PATH with the Harness's tools and a few of the system's, and the directory of the latter.
func pathWithoutGo(t rig.T) (path, dir string) {
	t.Helper()
	dir = rig.TempDir(t)
	for _, name := range []string{"sh", "bash", "env", "git", "cat", "sed", "dirname", "basename", "uname"} {
		program, err := exec.LookPath(name)
		rig.Must(t, err)
		rig.Must(t, os.Symlink(program, filepath.Join(dir, name)))
	}
	return rig.Tools(t).Bin() + string(os.PathListSeparator) + dir, dir
}

// goEnv lets Go, run with a scratch HOME, use this machine's caches and settings.
func goEnv(t *testing.T) map[string]string {
	t.Helper()
	env := map[string]string{}
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOPROXY", "GOENV"} {
		env[name] = strings.TrimSpace(run(t, "", "go", "env", name))
	}
	return env
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	return succeed(t, cmd).Stdout
}

func succeed(t *testing.T, cmd *exec.Cmd) rig.Exit {
	t.Helper()
	exit := rig.Finish(t, cmd)
	if exit.Code != 0 {
		t.Fatalf("%s: %+v", cmd, exit)
	}
	return exit
}

// installed is the bundle's directory in the Harness's profile.
func installed(h *rig.Harness, elements ...string) string {
	return filepath.Join(h.ProfileDir, "node_modules", "@local", "dsh-mcp-server", filepath.Join(elements...))
}

func delegate(t *testing.T, h *rig.Harness) {
	t.Helper()
	result := h.MCP(t).Call(t, "dsh_run_prompt", rig.Object{"prompt": model.Script(model.Say("installed")), "cwd": h.Cwd})
	if result.Get("status").Str != "completed" || result.Get("text").Str != "installed" {
		t.Fatalf("delegated task: %s", result.Raw)
	}
}

// converse runs a script in a session of the Harness's page and returns its answer.
func converse(t *testing.T, h *rig.Harness, steps ...model.Step) string {
	t.Helper()
	page := h.Page(t)
	session := page.NewSession(t, h.Cwd)
	page.Prompt(t, session, model.Script(steps...))
	return page.AwaitTurn(t, session, 1).Text
}
