package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// bridge is "dsh-mcp stdio".
type bridge struct {
	child
	stdin io.Writer
}

func (h *host) startBridge(command gjson.Result) bridge {
	cmd := h.Exec(command.Get("0").Str, command.Get("1").Str)
	stdin, err := cmd.StdinPipe()
	rig.Must(h.t, err)
	return bridge{startChild(h.t, cmd), stdin}
}

// ask returns the part of the response at the path wanted, which it must have.
func (b bridge) ask(method string, params rig.Object, wanted string) gjson.Result {
	fmt.Fprintln(b.stdin, rig.Request(method, params))
	reply := b.line()
	for !gjson.Get(reply, "id").Exists() {
		reply = b.line()
	}
	part := gjson.Get(reply, wanted)
	if !part.Exists() {
		b.t.Fatalf("the bridge answered %s with %.2000s", method, reply)
	}
	return part
}

func (b bridge) listTools() {
	b.ask("initialize", rig.Object{
		"protocolVersion": "2025-11-25", "capabilities": rig.Object{}, "clientInfo": rig.Object{"name": "bench", "version": "1"},
	}, "result.serverInfo")
	fmt.Fprintln(b.stdin, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	b.ask("tools/list", nil, "result.tools.0")
}

func bridgeStart(l *lab) []row {
	h := l.fresh().ours
	command, script := h.Endpoint(l.t).Get("stdioCommand"), filepath.Join(rig.TempDir(l.t), "empty.js")
	rig.WriteFile(l.t, script, "")
	took := l.interleave(2, 21,
		func() time.Duration {
			began := time.Now()
			b := h.startBridge(command)
			defer b.stop()
			b.listTools()
			return time.Since(began)
		},
		timed(func() { rig.Must(l.t, h.Exec(rig.Tools(l.t).Program("node"), script).Run()) }),
	)
	return []row{ratio("Bridge, from its start to the tool list", took[0], "empty Node script", took[1], 1)}
}

func bridgeMemory(l *lab) []row {
	const calls, runs = 1000, 5
	h, dir := l.fresh().ours, rig.TempDir(l.t)
	// It stands in for Codex, and leaves a file for each notice.
	codex := filepath.Join(dir, "codex")
	rig.WriteFile(l.t, codex, "#!/bin/sh\n: >\"$0.$$\"\n")
	rig.Must(l.t, os.Chmod(codex, 0o700))

	b := h.startBridge(h.Endpoint(l.t).Get("stdioCommand"))
	defer b.stop()
	b.listTools()
	for range runs {
		b.ask("tools/call", rig.Object{
			"name": "dsh_run_prompt", "arguments": rig.Object{"prompt": trivialPrompt, "cwd": h.Cwd, "wait": false, "wake": true},
			"_meta": rig.Object{"threadId": "bench", "codex/sandbox-launcher": rig.Object{"codexExecutable": codex}},
		}, "result.structuredContent.runId")
		task := b.ask("tools/call", withTasks(rig.Object{
			"name": "dsh_run_prompt", "arguments": rig.Object{"prompt": model.Script(model.Sleep(200*time.Millisecond), model.Say(model.Plain)), "cwd": h.Cwd},
		}), "result.taskId")
		rig.Await(l.t, "the task to complete", func() bool {
			return b.ask("tasks/get", withTasks(rig.Object{"taskId": task.Str}), "result.status").Str == "completed"
		})
	}
	rig.Await(l.t, "the notices", func() bool {
		notices, _ := filepath.Glob(codex + ".*") // the pattern is sound
		return len(notices) == runs
	})
	for range calls {
		b.ask("tools/call", rig.Object{"name": "dsh_whoami"}, "result.structuredContent.client")
	}
	pid := b.cmd.Process.Pid
	return []row{{
		name: "Bridge's private memory, after tasks, wakes and 1,000 calls", subject: significant(megabytes(l.t, pid, "VmHWM"), 3) + " MB resident",
		figure: megabytes(l.t, pid, "RssAnon"), limit: 8, unit: " MB",
	}}
}

// withTasks adds what a client that follows tasks sends with each request.
func withTasks(params rig.Object) rig.Object {
	all := rig.Object{"_meta": rig.Object{
		"io.modelcontextprotocol/protocolVersion":    "2026-07-28",
		"io.modelcontextprotocol/clientInfo":         rig.Object{"name": "bench"},
		"io.modelcontextprotocol/clientCapabilities": rig.Object{"extensions": rig.Object{"io.modelcontextprotocol/tasks": rig.Object{}}},
	}}
	maps.Copy(all, params)
	return all
}
