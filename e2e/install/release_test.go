package install_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

const thisPlatform = runtime.GOOS + "-" + runtime.GOARCH

func releaseName(t *testing.T) string {
	t.Helper()
	return fmt.Sprintf("dsh-mcp-%s-%s.tgz", manifest(t, ".").Get("version").Str, thisPlatform)
}

// askBridge keeps the bridge's input open until it has answered, since it gives a call only 2 s after that.
func askBridge(t *testing.T, bridge *exec.Cmd, method string, params rig.Object) string {
	t.Helper()
	var output rig.Buffer
	bridge.Stdout, bridge.Stderr = &output, t.Output()
	input, err := bridge.StdinPipe()
	rig.Must(t, err)
	rig.Must(t, bridge.Start())
	defer func() { rig.Must(t, errors.Join(input.Close(), bridge.Wait())) }()
	_, err = fmt.Fprintln(input, rig.Request(method, params))
	rig.Must(t, err)
	rig.Await(t, "the bridge's answer", func() bool { return strings.HasSuffix(output.String(), "\n") })
	return output.String()
}

func TestAReleaseFromInstallToRemovalWithoutGo(t *testing.T) {
	t.Parallel()
	rig.SkipIfShort(t)
	tarball, err := release()
	rig.Must(t, err)
	rig.Contains(t, rig.ReadFile(t, filepath.Join(dist, "SHA256SUMS")), fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(rig.ReadFile(t, tarball))), releaseName(t)))
	for entry := range strings.Lines(run(t, dist, "tar", "-tvf", tarball)) {
		if !strings.HasPrefix(entry, "-") || strings.HasSuffix(entry, ".go\n") {
			t.Errorf("the package should not hold %s", entry)
		}
	}

	path, _ := pathWithoutGo(t)
	h := rig.New(t, rig.Options{Bundles: []string{tarball}, Env: map[string]string{"PATH": path}})
	h.Plugin(t, "add", installed(h, "selfcheck"))
	h.Boot(t)
	delegate(t, h)

	t.Run("the commands are linked", func(t *testing.T) {
		rig.Contains(t, h.Plugin(t, "exec", "dsh-mcp", "version"), manifest(t, ".").Get("version").Str)
	})

	t.Run("the endpoint file's launcher is a bridge", func(t *testing.T) {
		cmd := h.Exec(rig.Tools(t).Program("node"), h.Endpoint(t).Get("stdioBridge").Str)
		cmd.Env = []string{"HOME=" + h.UserHome, "PATH=" + path}
		rig.Expect(t, gjson.Parse(askBridge(t, cmd, "tools/call", rig.Object{"name": "dsh_list_sessions"})), "result.structuredContent.total", 1)
	})

	t.Run("the selfcheck finds it", func(t *testing.T) { wantStatusThroughSelfcheck(t, h) })

	t.Run("a client's entry survives an upgrade", func(t *testing.T) {
		rig.Contains(t, h.Plugin(t, "exec", "dsh-mcp", "setup", "cursor", "--yes"), "Checked: the entry starts")
		entry := gjson.Get(rig.ReadFile(t, filepath.Join(h.UserHome, ".cursor", "mcp.json")), "mcpServers.dsh")
		through := func(method string, params rig.Object) string {
			cmd := h.Exec(entry.Get("command").Str, entry.Get("args.0").Str)
			cmd.Env = []string{"HOME=" + h.UserHome}
			return askBridge(t, cmd, method, params)
		}
		h.Stop(t)
		h.Plugin(t, "remove", "@local/dsh-mcp-server")
		rig.Contains(t, through("tools/list", nil), "dsh_run_prompt")

		// The tests' own bundle has another binary, as a later release would.
		h.Plugin(t, "add", rig.Bundle(t))
		h.Boot(t)
		if rig.ReadFile(t, entry.Get("command").Str) != rig.ReadFile(t, rig.Binary(t)) {
			t.Error("the entry still runs the old bridge")
		}
		rig.Contains(t, through("tools/call", rig.Object{"name": "dsh_status"}), h.URL)
	})

	t.Run("removal cancels no work", func(t *testing.T) {
		gate := h.Gate(t)
		h.MCP(t).Go(t, "dsh_run_prompt", rig.Object{"prompt": model.Script(gate.Hold(), model.Say("finished")), "cwd": h.Cwd})
		session := gate.Await(t)
		// rc.8 unloads a removed bundle only at its next boot; disabling the row unloads it now, as later lines do.
		h.WritePatch(t, "- {id: dsh-mcp-server, disabled: true}\n- {id: mcp-dsh-selfcheck, disabled: true}\n")
		rig.Await(t, "the endpoint file to go", func() bool {
			_, err := os.Stat(h.EndpointFile())
			return os.IsNotExist(err)
		})
		h.Plugin(t, "remove", "@local/dsh-mcp-selfcheck", "@local/dsh-mcp-server")
		gate.Release()
		if turn := h.Page(t).AwaitTurn(t, session, 1); turn != (rig.Turn{Reason: "completed", Text: "finished"}) {
			t.Errorf("turn = %+v", turn)
		}
	})
}
