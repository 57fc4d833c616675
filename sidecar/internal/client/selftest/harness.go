// Package selftest measures the product's main promises on a Harness that our own tests cannot
// install: the user's. It runs in a throwaway home, with a scripted model, through the endpoint alone.
package selftest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	dshmcp "dsh-mcp"
	"dsh-mcp/cordis/patch"
	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/base/process"
	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/client/launcher"
	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/endpoint"
)

// Harness is the user's dsh program, running in a home of its own.
type Harness struct {
	program string
	// root holds everything, and is removed at the end.
	root   string
	model  *model.Server
	client *link.Client

	cmd    *exec.Cmd
	exited chan struct{}
}

// Start boots program with a copy of the bundle in bundleDir, and of the running binary.
func Start(ctx context.Context, program, bundleDir string) (*Harness, error) {
	root, err := os.MkdirTemp("", "dsh-selftest-")
	if err != nil {
		return nil, err
	}
	h := &Harness{program: program, root: root, model: model.Start()}
	h.model.OnlyScripts = true
	h.client = link.New((&link.Locator{File: h.endpointFile()}).Locate, "dsh-mcp-selftest")
	if err = h.install(bundleDir); err == nil {
		err = h.boot(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

// Close stops the Harness and removes its home.
func (h *Harness) Close() error {
	h.kill()
	h.model.Close()
	return os.RemoveAll(h.root)
}

func (h *Harness) home() string { return filepath.Join(h.root, ".dsh") }

func (h *Harness) endpointFile() string {
	return endpoint.ProfilePath(h.home(), endpoint.DefaultProfile)
}

// install does without `dsh plugin add`, which needs pnpm and perhaps the network.
func (h *Harness) install(bundleDir string) error {
	profile := patch.ProfileDir(h.home(), endpoint.DefaultProfile)
	target := filepath.Join(profile, "node_modules", filepath.FromSlash(dshmcp.Name()))
	if err := os.CopyFS(filepath.Join(target, "bundle"), os.DirFS(filepath.Join(bundleDir, "bundle"))); err != nil {
		return err
	}
	place := func(name, dir, more string) error {
		content, err := os.ReadFile(filepath.Join(bundleDir, name))
		if err != nil {
			return err
		}
		return file.Write(filepath.Join(dir, name), append(content, more...))
	}
	return errors.Join(place("package.json", target, ""), place("dsh.bundle", target, ""), launcher.Install(target),
		place(patch.FileName, profile, "\n- id: dsh-mcp-server\n  config: {answerUserRequests: true}\n"))
}

// environment has none of the user's keys or settings: only what it takes to find and start programs.
func (h *Harness) environment() []string {
	needed := regexp.MustCompile(`(?i)^(PATH|PATHEXT|SYSTEM(ROOT|DRIVE)|WINDIR|COMSPEC|PROGRAM\w+|LANG|SHELL|` +
		`VOLTA_HOME|(ASDF|MISE)_\w*DIR|NODE_COMPILE_CACHE|ELECTRON_RUN_AS_NODE)=`)
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return !needed.MatchString(entry) })
	for _, name := range []string{"HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TMPDIR", "TEMP", "TMP"} {
		env = append(env, name+"="+h.root)
	}
	return append(env, "DSH_HOME="+h.home(), "DSH_TELEMETRY_DISABLED=1",
		"DEEPSEEK_API_KEY=scripted", "DEEPSEEK_BASE_URL="+h.model.URL, "DEEPSEEK_SEARCH_BASE_URL="+h.model.URL)
}

func (h *Harness) boot(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	output, err := os.Create(filepath.Join(h.root, "output.log"))
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }()
	cmd := exec.Command(h.program, "--profile", endpoint.DefaultProfile, "--port", "0", "--no-open")
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = h.root, h.environment(), output, output
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	h.cmd, h.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // Its output says more than its exit code.
		close(exited)
		cancel()
	}()
	// It prints its address once all its services are up, which may be after the endpoint is.
	var printed []byte
	err = until(ctx, func() bool {
		printed, _ = os.ReadFile(output.Name())
		if _, err := endpoint.Read(h.endpointFile()); err != nil || !bytes.Contains(printed, []byte("http")) {
			return false
		}
		_, err := h.call(ctx, "dsh_status", nil)
		return err == nil
	})
	if err != nil {
		printed, _ = os.ReadFile(output.Name())
		return fmt.Errorf("the Harness did not come up with the bundle. It printed:\n%s", h.hidePaths(textcut.TailBytes(string(printed), 2000)))
	}
	return nil
}

// kill ends the Harness as a crash would. The program that we started may only have launched it.
func (h *Harness) kill() {
	if h.cmd == nil {
		return
	}
	published, _ := endpoint.Read(h.endpointFile())
	select {
	case <-h.exited:
	default:
		killProcess(published.PID)
		_ = h.cmd.Process.Kill()
		<-h.exited
	}
	h.cmd = nil
	// The sidecar leaves by itself, and writes to the home until then.
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_ = until(ctx, func() bool { return published.SidecarPID == 0 || process.Gone(published.SidecarPID) })
	_ = os.Remove(h.endpointFile())
}

func killProcess(pid int) {
	if found, err := os.FindProcess(pid); pid > 0 && err == nil {
		_ = found.Kill() // It may have ended already.
	}
}

// hidePaths makes text fit for a public report.
func (h *Harness) hidePaths(text string) string {
	text = strings.ReplaceAll(text, h.root, "TEMP")
	if home, _ := os.UserHomeDir(); len(home) > 1 {
		text = strings.ReplaceAll(text, home, "~")
	}
	return text
}

func until(ctx context.Context, done func() bool) error {
	for !done() {
		if err := link.Pause(ctx); err != nil {
			return err
		}
	}
	return nil
}
