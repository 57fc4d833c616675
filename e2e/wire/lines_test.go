package wire_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"dsh-mcp/e2e/internal/rig"
)

// lines is the output of a program that runs beside the test.
type lines struct {
	pipe   *os.File
	reader *bufio.Reader
	stderr string
}

// startLines runs a program that ends with its input, which is closed when the test ends.
func startLines(t *testing.T, cmd *exec.Cmd, input io.Closer) lines {
	t.Helper()
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	rig.Must(t, err)
	output, stdout, err := os.Pipe()
	rig.Must(t, err)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	rig.Must(t, cmd.Start())
	_, _ = stdout.Close(), stderr.Close()
	t.Cleanup(func() {
		overdue := time.AfterFunc(rig.Patience, func() { _ = cmd.Process.Kill() })
		defer overdue.Stop()
		_ = input.Close()
		if err := cmd.Wait(); err != nil {
			t.Errorf("%s: %v\n%s", cmd, err, rig.ReadFile(t, stderr.Name()))
		}
		_ = output.Close()
	})
	return lines{output, bufio.NewReader(output), stderr.Name()}
}

func (l lines) next(t *testing.T) string {
	t.Helper()
	rig.Must(t, l.pipe.SetReadDeadline(time.Now().Add(3*rig.Patience)))
	line, err := l.reader.ReadString('\n')
	if err != nil {
		t.Fatalf("no further line: %v\n%s", err, rig.ReadFile(t, l.stderr))
	}
	return line
}
