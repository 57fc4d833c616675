//go:build linux

package faults_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

const junk = "These are not the bytes of a database, though there are enough of them.\n"

// replaceDatabase has the next sidecar find content in place of a database, and returns its path.
func (s *subject) replaceDatabase(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(s.StateDir(), name)
	s.restartSidecar(t, func() {
		for _, suffix := range []string{"", "-wal", "-shm"} {
			rig.Must(t, os.RemoveAll(path+suffix))
		}
		rig.WriteFile(t, path, content)
	})
	return path
}

func (s *subject) testDamagedIndex(t *testing.T) {
	client := s.MCP(t)
	run := client.Call(t, "dsh_run_prompt", s.task("indexed", model.Say("a rare marmalade")))
	s.replaceDatabase(t, "index.db", junk)
	rig.Await(t, "the index", func() bool {
		index := healthOf(t, client).Get("index")
		return index.Get("indexed").Bool() && index.Get("sessions").Int() > 0 && index.Get("waiting").Int() == 0
	})
	rig.Expect(t, client.Call(t, "dsh_search_sessions", rig.Object{"query": "marmalade", "scope": "messages"}),
		"matches.#.sessionId", []string{run.Get("sessionId").Str}, "incomplete", nil)
}

func (s *subject) testPruning(t *testing.T) {
	client, gate := s.MCP(t), s.Gate(t)
	long := client.Call(t, "dsh_run_prompt", with(s.task("long", gate.Hold(), model.Say("at last")), "wait", false))
	old := client.Call(t, "dsh_run_prompt", s.task("old"))
	newest := client.Call(t, "dsh_run_prompt", s.task("newest"))

	s.Reconfigure(t, with(s.config(), "keepRuns", 1))
	client = s.MCP(t)
	rig.Await(t, "the pruning", func() bool { return healthOf(t, client).Get("store.runs").Int() == 2 })
	rig.Contains(t, client.Refused(t, "dsh_wait_session", idsOf(old)), "pruned")
	rig.Expect(t, client.Call(t, "dsh_wait_session", rig.Object{"sessionId": old.Get("sessionId").Str}), "text", model.Plain)
	rig.Expect(t, client.Call(t, "dsh_run_prompt", s.task("newest")), "runId", newest.Get("runId").Str)
	gate.Release()
	rig.Expect(t, client.Call(t, "dsh_wait_session", idsOf(long)), "text", "at last")
	s.reload(t)
}

func (s *subject) testDamagedStore(t *testing.T) {
	client := s.MCP(t)
	earlier := client.Call(t, "dsh_run_prompt", s.task("before-damage", model.Say("still in the log")))
	path := s.replaceDatabase(t, "runs.db", junk)

	aside, err := filepath.Glob(path + ".damaged-*[0-9]")
	if len(aside) != 1 || rig.ReadFile(t, aside[0]) != junk {
		t.Fatalf("set aside: %q, %v", aside, err)
	}
	s.AwaitOutput(t, aside[0])
	rig.Contains(t, healthOf(t, client).Get("store.warning").Str, aside[0])
	rig.Expect(t, client.Call(t, "dsh_wait_session", rig.Object{"sessionId": earlier.Get("sessionId").Str}), "text", "still in the log")
	rig.Expect(t, client.Call(t, "dsh_run_prompt", s.task("after-damage")), "status", "completed")
}

func (s *subject) testNewerStore(t *testing.T) {
	const formatAt = 60 // user_version in SQLite's header
	// A sidecar that stops in good order leaves the whole store in its main file.
	s.reload(t)
	present := rig.ReadFile(t, filepath.Join(s.StateDir(), "runs.db"))
	newer := present[:formatAt] + string(binary.BigEndian.AppendUint32(nil, 99)) + present[formatAt+4:]
	path := s.replaceDatabase(t, "runs.db", newer)

	client, asked := s.MCP(t), len(s.Model.Requests(""))
	rig.Contains(t, client.Refused(t, "dsh_run_prompt", s.task("too-new")), path, "format 99", "upgrade the bundle")
	if !strings.Contains(client.Call(t, "dsh_list_sessions", nil).Text, "session-") || len(s.Model.Requests("")) != asked {
		t.Error("sessions should be listed, and no prompt sent")
	}
	s.reload(t)
	if rig.ReadFile(t, path) != newer {
		t.Error("the store was changed")
	}
	s.replaceDatabase(t, "runs.db", present)
}
