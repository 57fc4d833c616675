package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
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

func bridgeStart(l *lab) []row {
	h := l.fresh().ours
	command := h.Endpoint(l.t).Get("stdioCommand")
	var used row
	bridge := func(calls int) time.Duration {
		cmd := h.Exec(command.Get("0").Str, command.Get("1").Str)
		stdin, err := cmd.StdinPipe()
		rig.Must(l.t, err)
		began := time.Now()
		process := startChild(l.t, cmd)
		defer process.stop()
		ask := func(method string, params rig.Object, wanted string) {
			fmt.Fprintln(stdin, rig.Request(method, params))
			if reply := process.line(); !gjson.Get(reply, wanted).Exists() {
				l.t.Fatalf("the bridge answered %s with %.2000s", method, reply)
			}
		}
		ask("initialize", rig.Object{
			"protocolVersion": "2025-11-25", "capabilities": rig.Object{}, "clientInfo": rig.Object{"name": "bench", "version": "1"},
		}, "result.serverInfo")
		fmt.Fprintln(stdin, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
		ask("tools/list", nil, "result.tools.0")
		took := time.Since(began)
		for range calls {
			ask("tools/call", rig.Object{"name": "dsh_whoami"}, "result.structuredContent.client")
		}
		used = memory(l.t, "Bridge memory, after 1,000 calls", cmd.Process.Pid, 25)
		return took
	}
	script := filepath.Join(rig.TempDir(l.t), "empty.js")
	rig.WriteFile(l.t, script, "")
	took := l.interleave(2, 21,
		func() time.Duration { return bridge(0) },
		timed(func() { rig.Must(l.t, h.Exec(rig.Tools(l.t).Program("node"), script).Run()) }),
	)
	bridge(1000)
	return []row{ratio("Bridge, from its start to the tool list", took[0], "empty Node script", took[1], 1), used}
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
