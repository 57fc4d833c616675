//go:build unix

package host

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

const oldest, newest = "0.1.2", "0.2.3"

// standIn is standin/main.mjs, running a bundle. Its remote is the route /mcp.
type standIn struct {
	remote
	base, home, tmp string
	model           *model.Server
	cmd             *exec.Cmd
}

// startStandIn fails the test if the stand-in ever exits with an error, as a Harness would on an
// exception or a rejection that the shim let escape.
func startStandIn(t *testing.T, version, bundle string, config rig.Object, env ...string) *standIn {
	t.Helper()
	tools := rig.Tools(t)
	s := &standIn{home: rig.TempDir(t), tmp: rig.TempDir(t), model: model.Start()}
	t.Cleanup(s.model.Close)
	output, err := os.Create(filepath.Join(s.home, "output"))
	rig.Must(t, err)
	encoded, err := json.Marshal(config)
	rig.Must(t, err)

	cordis := filepath.Join(tools.Cache, "harness/node_modules/.pnpm/node_modules/@deepseek-ai/cordis")
	s.cmd = exec.CommandContext(t.Context(), tools.Program("node"), "--expose-gc", "standin/main.mjs", version, cordis, bundle, string(encoded))
	s.cmd.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + s.home, "DSH_HOME=" + s.home, "TMPDIR=" + s.tmp,
		"DEEPSEEK_BASE_URL=" + s.model.URL, "GORACE=atexit_sleep_ms=0",
	}, env...)
	s.cmd.Stdout, s.cmd.Stderr = output, output
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	s.cmd.Cancel, s.cmd.WaitDelay = func() error { return s.cmd.Process.Signal(syscall.SIGTERM) }, rig.Patience
	_, err = s.cmd.StdinPipe()
	rig.Must(t, err)
	rig.Must(t, s.cmd.Start())
	t.Cleanup(func() {
		_, _ = s.cmd.Wait(), output.Close()
		if printed := s.output(t); t.Failed() || s.cmd.ProcessState.ExitCode() > 0 || strings.Contains(printed, "unexpected error") || strings.Contains(printed, "DATA RACE") {
			t.Errorf("the stand-in ended with %v, having printed:\n%.4000s", s.cmd.ProcessState, printed)
		}
	})

	s.awaitOutput(t, "http://")
	_, address, _ := strings.Cut(s.output(t), "http://")
	s.base = "http://" + strings.Fields(address)[0]
	s.url = s.base + "/mcp"
	return s
}

func (s *standIn) output(t *testing.T) string {
	return rig.ReadFile(t, filepath.Join(s.home, "output"))
}

func (s *standIn) awaitOutput(t *testing.T, text string) {
	t.Helper()
	rig.Await(t, "the stand-in to print "+text, func() bool { return strings.Contains(s.output(t), text) })
}

// control uses one of the controls in standin/main.mjs.
func (s *standIn) control(t *testing.T, nameAndArguments ...any) gjson.Result {
	t.Helper()
	body, err := json.Marshal(nameAndArguments)
	rig.Must(t, err)
	return rig.NewClient(s.base+"/stand-in", "").Post(t, string(body)).Result
}

// probedStandIn is the newest shape with the probe as its sidecar, ready.
func probedStandIn(t *testing.T, env ...string) *standIn {
	t.Helper()
	s := startStandIn(t, newest, probeBundle(t), nil, env...)
	s.ready(t)
	return s
}
