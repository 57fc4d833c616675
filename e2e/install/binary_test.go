package install_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/pack"
	"dsh-mcp/e2e/internal/rig"
)

// checkout is the real launchers and binary.js around a Go program that builds in a moment.
type checkout struct {
	t   *testing.T
	dir string
	env []string
}

func newCheckout(t *testing.T) checkout {
	t.Helper()
	t.Parallel()
	c := checkout{t: t, dir: filepath.Join(t.TempDir(), "my checkout #1"), env: []string{"HOME=" + t.TempDir()}}
	for name, value := range goEnv(t) {
		c.env = append(c.env, name+"="+value)
	}
	files, err := pack.Files(rig.Tools(t).Root)
	rig.Must(t, err)
	for name, content := range files {
		c.write(name, string(content))
	}
	for name, content := range map[string]string{
		"go.mod": "module dsh-mcp\n", "go.sum": "", "manifest.go": "package dshmcp\n", "cordis/empty": "", "sidecar/empty": "",
		"internal/empty": "", "clients/dsh-mcp/skills/delegate-to-dsh/SKILL.md": "",
	} {
		c.write(name, content)
	}
	c.setSource("first")
	return c
}

func (c checkout) write(name, content string) {
	rig.WriteFile(c.t, filepath.Join(c.dir, name), content)
}

func (c checkout) binary() string { return filepath.Join(c.dir, "bin", "dsh-mcp") }

// setSource makes the program print word and its arguments, and exit with 7.
func (c checkout) setSource(word string) {
	c.write("cmd/dsh-mcp/main.go", fmt.Sprintf("package main\nimport (\"fmt\"; \"os\")\nfunc main() { fmt.Print(%q, os.Args[1:]); os.Exit(7) }\n", word))
}

func (c checkout) command(path, launcher string, args ...string) *exec.Cmd {
	cmd := exec.Command(rig.Tools(c.t).Program("node"), append([]string{filepath.Join(c.dir, launcher)}, args...)...)
	cmd.Env = append([]string{"PATH=" + path}, c.env...)
	return cmd
}

func (c checkout) withGo(args ...string) rig.Exit {
	return rig.Finish(c.t, c.command(os.Getenv("PATH"), "bin/dsh-mcp.mjs", args...))
}

func (c checkout) withoutGo() rig.Exit {
	return rig.Finish(c.t, c.command(c.t.TempDir(), "bin/dsh-mcp.mjs"))
}

func wantRun(t *testing.T, exit rig.Exit, stdout string, built bool) {
	t.Helper()
	if exit.Code != 7 || exit.Stdout != stdout || strings.Contains(exit.Stderr, "building it") != built || !built && exit.Stderr != "" {
		t.Errorf("got %+v, want %q and built = %v", exit, stdout, built)
	}
}

func wantRefusal(t *testing.T, exit rig.Exit, parts ...string) {
	t.Helper()
	if exit.Code != 1 || exit.Stdout != "" {
		t.Errorf("got %+v, want a refusal", exit)
	}
	rig.Contains(t, exit.Stderr, parts...)
}

func TestABinaryIsBuiltOnceForEachSource(t *testing.T) {
	c := newCheckout(t)
	wantRefusal(t, c.withoutGo(), "is not built yet", "Go is not on PATH", releaseName(t))
	wantRun(t, c.withGo(), "first[]", true)

	c.write("sidecar/a_test.go", "not part of the binary")
	c.write("sidecar/.DS_Store", "nor this")
	rig.Must(t, os.Chmod(c.binary(), 0o644))
	wantRun(t, c.withoutGo(), "first[]", false)

	// The same size and an older time: only the content tells.
	old, err := os.Stat(filepath.Join(c.dir, "go.mod"))
	rig.Must(t, err)
	c.setSource("later")
	rig.Must(t, os.Chtimes(filepath.Join(c.dir, "cmd/dsh-mcp/main.go"), old.ModTime(), old.ModTime()))
	wantRefusal(t, c.withoutGo(), "not known to come from this source", releaseName(t))
	wantRun(t, c.withGo(), "later[]", true)

	c.write("cmd/dsh-mcp/main.go", "package main\nfunc main() { missing() }\n")
	wantRefusal(t, c.withGo(), "building it failed", "undefined: missing")
}

func TestAPlainGoBuildBreaksNothing(t *testing.T) {
	c := newCheckout(t)
	run(t, c.dir, "go", "build", "-buildvcs=false", "-o", "bin/dsh-mcp", "./cmd/dsh-mcp")
	wantRun(t, c.withGo(), "first[]", true)
	run(t, c.dir, "go", "build", "-buildvcs=false", "-o", "bin/dsh-mcp", "./cmd/dsh-mcp")
	wantRun(t, c.withGo(), "first[]", true)
}

func TestBuildersMayRace(t *testing.T) {
	c := newCheckout(t)
	outputs := make(chan string)
	for range 3 {
		cmd := c.command(os.Getenv("PATH"), "bin/dsh-mcp.mjs")
		go func() {
			output, err := cmd.Output()
			outputs <- fmt.Sprintf("%s %v", output, err)
		}()
	}
	for range 3 {
		rig.Contains(t, <-outputs, "first[] exit status 7")
	}
	if left, _ := filepath.Glob(c.binary() + ".*.tmp"); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestEachCommandPassesItsArguments(t *testing.T) {
	c := newCheckout(t)
	wantRefusal(t, c.withGo("stdio", "--selfcheck"), "the selfcheck waits for the sidecar to be built")
	wantRun(t, c.withGo(), "first[]", true)
	for name, want := range map[string]string{
		"dsh-mcp":                 "[$x y]",
		"dsh-mcp-stdio":           "[stdio $x y]",
		"dsh-relay-proxy":         "[stdio --relay $x y]",
		"harness-relay-mcp-proxy": "[stdio --relay $x y]",
		"dsh-relay":               "[standalone $x y]",
		"harness-relay-mcp":       "[standalone $x y]",
	} {
		launcher := manifest(t, ".").Get("bin." + name).Str
		wantRun(t, rig.Finish(t, c.command("", launcher, "$x y")), "first"+want, false)
	}

	// Windows and older versions of Node cannot replace the process.
	cmd := c.command("", "bin/dsh-mcp-stdio.mjs")
	cmd.Env = append(cmd.Env, "NODE_OPTIONS=--import=data:text/javascript,process.execve=undefined")
	wantRun(t, rig.Finish(t, cmd), "first[stdio]", false)
}

func TestABrokenReleaseNamesTheRightPackage(t *testing.T) {
	c := newCheckout(t)
	rig.Must(t, os.Remove(filepath.Join(c.dir, "go.mod")))
	wantRefusal(t, c.withGo(), "is missing", releaseName(t))

	c.write("package.json", fmt.Sprintf(`{"type": "module", "version": %s, "os": ["win32"], "cpu": ["arm64"]}`, manifest(t, ".").Get("version").Raw))
	wantRefusal(t, c.withGo(), "is for win32 on arm64", releaseName(t))
}
