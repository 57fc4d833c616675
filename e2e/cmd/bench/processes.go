package main

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func idleMemory(l *lab) []row {
	h := l.fresh().ours
	// The sidecar puts off its background work for a few seconds.
	time.Sleep(5 * time.Second)
	return []row{memory(l.t, "Sidecar memory, idle", h.sidecarPID, 40)}
}

func loadedMemory(l *lab) []row {
	return []row{memory(l.t, "Sidecar memory, at 2,000 sessions", l.many().ours.sidecarPID, 80)}
}

// largeAnswer has a Harness of its own, since a peak is the most that a process has ever had.
func largeAnswer(l *lab) []row {
	const size, line = 20_000_000, "A line of a very long answer, \"quoted\".\n"
	h := l.newHost(rig.Object{})
	h.boot()
	defer h.Stop(l.t)
	result := h.runPrompt(h.Cwd, model.Script(model.Repeat(size/len(line), line)))
	if chars := result.Get("chars").Int(); chars != size-1 {
		l.t.Fatalf("the answer had %d characters", chars)
	}
	rig.AwaitWithin(l.t, rig.BuildPatience, "the index to have the answer", func() bool {
		time.Sleep(afterTurn)
		return h.indexed() == 1
	})
	l.settle()
	return []row{memory(l.t, "Sidecar memory, for an answer of 20 MB", h.sidecarPID, 120)}
}

// child is a process whose lines are read as they come, since polling would blur their times.
type child struct {
	t     rig.T
	cmd   *exec.Cmd
	lines *bufio.Reader
}

func startChild(t rig.T, cmd *exec.Cmd) child {
	stdout, err := cmd.StdoutPipe()
	rig.Must(t, err)
	rig.Must(t, cmd.Start())
	overdue := time.AfterFunc(rig.Patience, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() { overdue.Stop(); _ = cmd.Process.Kill() }) // after an interrupt, it may still run
	return child{t, cmd, bufio.NewReader(stdout)}
}

func (c child) line() string {
	line, err := c.lines.ReadString('\n')
	if err != nil {
		c.t.Fatalf("%s ended early: %v", c.cmd, err)
	}
	return line
}

func (c child) stop() {
	rig.Must(c.t, c.cmd.Process.Signal(syscall.SIGTERM))
	_ = c.cmd.Wait() // the signal may be its exit status
}

func restart(l *lab) []row {
	h := l.fresh().ours
	took := l.interleave(0, 5, func() time.Duration {
		// The shim would put off restarting a sidecar that had only just begun to serve.
		time.Sleep(2500 * time.Millisecond)
		killed, err := os.FindProcess(h.sidecarPID)
		rig.Must(l.t, err)
		began := time.Now()
		rig.Must(l.t, killed.Kill())
		h.sidecarPID = int(h.AwaitEndpoint(l.t, func(endpoint gjson.Result) bool {
			return int(endpoint.Get("sidecarPid").Int()) != killed.Pid
		}).Get("sidecarPid").Int())
		h.cheapCall()()
		return time.Since(began)
	})
	return []row{{name: "From SIGKILL of the sidecar to the next answer", figure: took[0].Seconds() * 1000, limit: 2000, unit: " ms"}}
}

func boot(l *lab) []row {
	pair := l.many()
	for _, h := range l.hosts {
		h.Stop(l.t)
	}
	untilReady := func(h *host) sampler {
		return func() time.Duration {
			began := time.Now()
			process := startChild(l.t, h.Exec(rig.Tools(l.t).Program("dsh"), "--profile", h.Profile, "--port", "0", "--no-open"))
			defer process.stop()
			for line := ""; !strings.Contains(line, "dsh web: "); {
				line = process.line()
			}
			return time.Since(began)
		}
	}
	took := l.interleave(0, 11, untilReady(pair.ours), untilReady(pair.stock))
	return []row{ratio("Harness boot, at 2,000 sessions", took[0], "no bundle", took[1], 1.05)}
}
