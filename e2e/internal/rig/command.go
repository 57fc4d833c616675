package rig

import (
	"errors"
	"os/exec"
	"strings"
	"time"
)

// Exec returns a command for any program, in the Harness's directory and environment.
func (h *Harness) Exec(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = h.Cwd, h.Env()
	return cmd
}

// Command returns "dsh-mcp args..." for the test to adjust and start, or to pass to [Finish].
func (h *Harness) Command(t T, args ...string) *exec.Cmd {
	t.Helper()
	return h.Exec(Binary(t), args...)
}

// Run runs "dsh-mcp args..." to its end.
func (h *Harness) Run(t T, args ...string) Exit {
	t.Helper()
	return Finish(t, h.Command(t, args...))
}

// Exit is how a command ended.
type Exit struct {
	Code           int
	Stdout, Stderr string
}

// Finish runs a command to its end, whatever its exit code.
func Finish(t T, cmd *exec.Cmd) Exit {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.WaitDelay = 10 * time.Second
	Must(t, cmd.Start())
	overdue := time.AfterFunc(BuildPatience, func() { _ = cmd.Process.Kill() })
	err := cmd.Wait()
	if !overdue.Stop() {
		t.Fatalf("%s did not end\n%s%s", cmd, &stdout, &stderr)
	}
	if exit := new(exec.ExitError); !errors.As(err, &exit) {
		Must(t, err)
	}
	return Exit{Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}
