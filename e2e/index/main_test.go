// Package index tests the search index and the session list on the real Harness. Its tests take
// turns on one Harness, since they reload the row and hold up the disk.
package index

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"dsh-mcp/e2e/internal/history"
	"dsh-mcp/e2e/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

var (
	slowDisk = func() string {
		path, err := filepath.Abs("slow-disk.mjs")
		if err != nil {
			panic(err)
		}
		return fmt.Sprintf("- insert: [{id: slow-disk, name: %q}]\n", path)
	}()
	shared   = rig.Shared(rig.Options{Patch: slowDisk})
	template *history.Template
)

// past is what the Harness has stored before the first test, oldest first.
var past = []history.Session{
	stored(0, "Plain words", "Why is the Walrus slow?", "The WALRUS waits on a lock."),
	stored(1, "数据库迁移", "请检查数据库的索引", "索引没有问题，锁也正常。"),
	stored(2, "Operators", `find "alpha" OR beta* near NEAR(gamma delta)`, `col:value ^start -minus 100% a_b (x) it's \d+`),
	stored(3, "Operands", "alpha beta gamma delta", "value start minus 1000 aXb x its"),
	stored(4, "Letters", "Ünïcode ΟΔΟΣ 😀", "line one\nline two"),
}

func stored(minute int, title, prompt, answer string) history.Session {
	return history.Session{
		ID: history.NewID(), Title: title, At: time.Date(2020, 1, 1, 0, minute, 0, 0, time.UTC),
		Turns: []history.Turn{{Prompt: prompt, Answer: answer}},
	}
}

type fixture struct {
	*rig.Harness
	t *testing.T
}

// open returns the Harness with the past on its disk, and the default settings.
func open(t *testing.T) fixture {
	f := fixture{shared(t), t}
	if template == nil {
		template = history.Record(t, f.Harness, f.Cwd)
		template.Write(t, past, f.Harness)
		template.CacheTitles(t, past, f.Harness)
		f.Boot(t)
	}
	return f
}

func (f fixture) call(tool string, arguments rig.Object) rig.Result {
	f.t.Helper()
	return f.MCP(f.t).Call(f.t, tool, arguments)
}

func (f fixture) search(query string) rig.Result {
	f.t.Helper()
	return f.call("dsh_search_sessions", rig.Object{"query": query, "scope": "messages", "limit": 100})
}

// expectHits fails unless a complete search finds just these messages, as "session id:role".
func (f fixture) expectHits(query string, want ...string) {
	f.t.Helper()
	result := f.search(query)
	var got []string
	for _, match := range result.Get("matches").Array() {
		got = append(got, match.Get("sessionId").Str+":"+match.Get("role").Str)
	}
	if !slices.Equal(got, want) || result.Get("incomplete").Bool() {
		f.t.Errorf("%q found %v, want %v: %s", query, got, want, result.Get("note"))
	}
}

func prompt(sessionID string) string { return sessionID + ":user" }
func answer(sessionID string) string { return sessionID + ":assistant" }

func (f fixture) list() rig.Result {
	f.t.Helper()
	return f.call("dsh_list_sessions", rig.Object{"view": "full", "limit": 200})
}

func rowOf(sessionID string) string { return fmt.Sprintf("sessions.#(sessionId==%q)", sessionID) }

func (f fixture) health() rig.Result {
	f.t.Helper()
	return f.MCP(f.t).At("/mcp/admin").Call(f.t, "health", nil)
}

// awaitIndex waits until the index has every listed session. It reads no log itself.
func (f fixture) awaitIndex() {
	f.t.Helper()
	rig.Await(f.t, "the index to catch up", func() bool {
		total, index := f.call("dsh_status", nil).Get("sessions").Int(), f.health().Get("index")
		return index.Get("sessions").Int() == total && index.Get("waiting").Int() == 0
	})
}

// holdReads keeps the Harness from reading stored logs, until release or the end of the test.
// Whatever is answered meanwhile did not come from them.
func (f fixture) holdReads() (release func()) {
	flag := filepath.Join(f.UserHome, "hold-reads")
	rig.WriteFile(f.t, flag, "")
	release = func() { rig.Must(f.t, os.RemoveAll(flag)) }
	f.t.Cleanup(release)
	return release
}

// whileOff runs work while the Harness runs without our row.
func (f fixture) whileOff(work func()) {
	f.t.Helper()
	sidecar := fmt.Sprint("/proc/", f.Endpoint(f.t).Get("sidecarPid").Int())
	f.WritePatch(f.t, "- id: dsh-mcp-server\n  disabled: true\n"+slowDisk)
	rig.Await(f.t, "the sidecar to end", func() bool {
		_, err := os.Stat(sidecar)
		return err != nil
	})
	work()
	f.WriteConfig(f.t, nil)
	f.Endpoint(f.t)
}

func (f fixture) indexFiles() []string {
	files, err := filepath.Glob(filepath.Join(f.StateDir(), "index.db*"))
	rig.Must(f.t, err)
	return files
}

// onDisk returns every byte of the index's files.
func (f fixture) onDisk() (content string) {
	for _, file := range f.indexFiles() {
		content += rig.ReadFile(f.t, file)
	}
	return content
}

func (f fixture) remove(sessionID string) {
	rig.Must(f.t, os.RemoveAll(history.Dir(f.t, f.Harness, sessionID)))
}
