//go:build unix

// Package clients_test drives real MCP clients against the real Harness. Both models are scripted.
package clients_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"dsh-mcp/e2e/internal/rig"
)

var enabled = flag.Bool("clients", false, "install the pinned clients and run their tests")

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

var shared = rig.Shared(rig.Options{Config: object{"answerUserRequests": true}})

// user is a person with one client in a home of their own, at work in a subfolder of a repository.
type user struct {
	program
	harness            *rig.Harness
	model              *clientModel
	home, project, cwd string
	bin, path          string
}

func newUser(t *testing.T, client program) *user {
	t.Helper()
	if !*enabled {
		t.Skip("run make test-clients")
	}
	t.Parallel()
	bin, err := rig.Tools(t).InstallClients()
	rig.Must(t, err)
	u := &user{program: client, harness: shared(t), model: startModel(t), home: rig.TempDir(t), project: rig.TempDir(t), bin: bin}
	u.path = rig.Tools(t).Path()
	u.cwd = filepath.Join(u.project, "sub")
	for name, text := range client.files(u.model.url, u.project) {
		rig.WriteFile(t, filepath.Join(u.home, name), text)
	}
	rig.WriteFile(t, filepath.Join(u.cwd, "notes.txt"), "notes\n")
	u.run(t, "sh", "-ec", "cd ..; git init -q; git add .; git -c user.name=test -c user.email=test@example.invalid commit -qm first")
	return u
}

// command inherits nothing from this process but PATH, so that it meets no login and no setting of the developer's.
func (u *user) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = u.cwd, slices.Concat(u.env(u.model.url), []string{
		"HOME=" + u.home, "PATH=" + u.bin + string(os.PathListSeparator) + u.path, "TERM=xterm-256color", "LANG=C.UTF-8",
		"DO_NOT_TRACK=1", "DISABLE_TELEMETRY=1", "DISABLE_AUTOUPDATER=1", "npm_config_offline=true",
		"HTTP_PROXY=" + u.model.url, "HTTPS_PROXY=" + u.model.url, "NO_PROXY=127.0.0.1,localhost",
	})
	return cmd
}

// client returns a command for the user's client.
func (u *user) client(args ...string) *exec.Cmd {
	return u.command(filepath.Join(u.bin, u.name), args...)
}

func (u *user) run(t *testing.T, program string, args ...string) {
	t.Helper()
	succeed(t, u.command(program, args...))
}

func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	exit := rig.Finish(t, cmd)
	if exit.Code != 0 {
		t.Fatalf("%s: %+v", cmd, exit)
	}
	return exit.Stdout + exit.Stderr
}

// connect has dsh-mcp write the client's entry.
func (u *user) connect(t *testing.T, flags ...string) {
	t.Helper()
	u.run(t, rig.Binary(t), slices.Concat([]string{"setup", u.name, "--yes", "--no-check", "--dsh-home", u.harness.Home}, u.setup, flags)...)
}
