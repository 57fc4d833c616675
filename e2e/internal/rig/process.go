package rig

import (
	"bytes"
	"errors"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"
)

type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

var readyLine = regexp.MustCompile(`dsh web: (http://[\d.]+:\d+)\D`)

// Boot starts the Harness on a free port. It returns when the Harness serves and, unless
// Options say otherwise, our endpoint is published.
func (h *Harness) Boot(t T) {
	t.Helper()
	h.boot(t, "0")
}

// BootOnSamePort is Boot on the port of the last boot.
func (h *Harness) BootOnSamePort(t T) {
	t.Helper()
	last, err := url.Parse(h.URL)
	Must(t, err)
	h.boot(t, last.Port())
}

func (h *Harness) boot(t T, port string) {
	t.Helper()
	if h.Running() {
		t.Fatalf("the Harness is running already")
	}
	earlier := len(h.Output())
	cmd := h.Exec(Tools(t).Program("dsh"), "--profile", h.Profile, "--port", port, "--no-open")
	cmd.Stdout, cmd.Stderr = &h.output, &h.output
	cmd.WaitDelay = time.Second // a child that outlives the Harness may hold its output open
	dieWithParent(cmd)
	Must(t, cmd.Start())
	started := &process{cmd: cmd, exited: make(chan struct{})}
	h.process = started
	go func() {
		defer close(started.exited)
		_ = cmd.Wait() // the outcome stays in cmd.ProcessState
	}()
	h.await(t, "the Harness to boot", func() bool {
		match := readyLine.FindStringSubmatch(h.Output()[earlier:])
		if match != nil {
			h.URL = match[1]
		}
		return match != nil
	})
	if !h.options.NoBundle && !h.options.NoEndpoint {
		h.Endpoint(t)
	}
}

// await is Await that gives up at once if the Harness exits.
func (h *Harness) await(t T, what string, done func() bool) {
	t.Helper()
	Await(t, what, func() bool {
		if !h.Running() {
			t.Fatalf("the Harness is not running, while waiting for %s", what)
		}
		return done()
	})
}

// PID returns the process id of the last boot.
func (h *Harness) PID() int { return h.process.cmd.Process.Pid }

// Running reports whether the Harness's process is alive.
func (h *Harness) Running() bool {
	if h.process == nil {
		return false
	}
	select {
	case <-h.process.exited:
		return false
	default:
		return true
	}
}

// Stop ends the Harness with SIGTERM, if it runs.
func (h *Harness) Stop(t T) {
	t.Helper()
	h.Signal(t, syscall.SIGTERM)
}

// Kill ends the Harness with SIGKILL, if it runs.
func (h *Harness) Kill(t T) {
	t.Helper()
	h.Signal(t, syscall.SIGKILL)
}

// Restart is Stop and Boot.
func (h *Harness) Restart(t T) {
	t.Helper()
	h.Stop(t)
	h.Boot(t)
}

// Signal sends a signal that ends the Harness, to it alone. It returns the exit code, or -1 if the signal killed it.
func (h *Harness) Signal(t T, signal os.Signal) int {
	t.Helper()
	if h.process == nil {
		return 0
	}
	if err := h.process.cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		Must(t, err)
	}
	select {
	case <-h.process.exited:
	case <-time.After(Patience):
		t.Fatalf("the Harness outlived %v; killing it: %v", signal, h.process.cmd.Process.Kill())
	}
	return h.process.cmd.ProcessState.ExitCode()
}

// Output returns what every boot so far has written to stdout and stderr.
func (h *Harness) Output() string { return h.output.String() }

// AwaitOutput waits until Output contains text.
func (h *Harness) AwaitOutput(t T, text string) {
	t.Helper()
	h.await(t, "the Harness to print "+text, func() bool { return strings.Contains(h.Output(), text) })
}

// Buffer collects output that is read while it is written.
type Buffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *Buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
