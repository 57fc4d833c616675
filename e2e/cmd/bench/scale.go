package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dsh-mcp/e2e/internal/history"
	"dsh-mcp/e2e/internal/rig"
)

// scale has two Harnesses of its own, made alike. The smaller has the newest tenth of the other's sessions.
func scale(l *lab) []row {
	mostStored := l.corpus().sessions(mostSessions, turnsPerSession)
	manyStored := mostStored[mostSessions-manySessions:]
	config := rig.Object{"keepRuns": 0, "keepRunsDays": 0}
	most, many, template := l.newHost(config), l.newHost(config), l.template()
	defer most.Stop(l.t)
	defer many.Stop(l.t)
	l.writeHistory(most, template, mostStored)
	l.writeHistory(many, template, manyStored)
	// Writing an index takes one core.
	l.together(2, func(i int) {
		h, sessions := []*host{most, many}[i], [][]history.Session{mostStored, manyStored}[i]
		h.prefill(template, sessions)
		h.boot()
		h.awaitIndex(len(sessions))
	})

	pages := l.interleave(5, 21, most.firstPage(mostStored), many.firstPage(manyStored))
	name := fmt.Sprintf("Search at 20,000 sessions, worst of %d queries", len(queries))
	var searches []row
	for _, query := range queries {
		took := l.interleave(1, 9, most.search(mostStored, query), many.search(manyStored, query))
		l.t.Logf("        %8s over %8s  %s", duration(took[0]), duration(took[1]), query)
		searches = append(searches, ratio(name, took[0], "2,000 sessions", took[1], 1.5))
	}
	l.t.Logf("        the sidecar's peak memory at %d sessions was %.0f MB", mostSessions, megabytes(l.t, most.sidecarPID, "VmHWM"))
	return []row{ratio("Page of dsh_list_sessions, at 20,000 sessions", pages[0], "2,000 sessions", pages[1], 1.5), worst(searches)}
}

// writeHistory gives a Harness those sessions, each with a stored run, and leaves it stopped.
func (l *lab) writeHistory(h *host, template *history.Template, sessions []history.Session) {
	storeRuns(l.t, h, sessions)
	halves := slices.Collect(slices.Chunk(sessions, (len(sessions)+1)/2))
	l.together(len(halves), func(i int) { template.Write(l.t, halves[i], h.Harness) })
	template.CacheTitles(l.t, sessions, h.Harness)
}

// prefill writes a stopped Harness's index as its sidecar would.
func (h *host) prefill(template *history.Template, sessions []history.Session) {
	began := time.Now()
	var input bytes.Buffer
	revisions := logRevisions(h)
	for _, session := range slices.Backward(sessions) {
		messages, nextSeq := template.Messages(&session)
		rig.Must(h.t, json.NewEncoder(&input).Encode(rig.Object{
			"id": session.ID, "revision": revisions[session.ID], "updatedAt": session.At.UnixMilli(), "messages": messages, "nextSeq": nextSeq,
		}))
	}
	cmd := exec.Command("go", "run", "./sidecar/internal/search/prefill", filepath.Join(h.StateDir(), "index.db"))
	cmd.Dir, cmd.Stdin = rig.Tools(h.t).Root, &input
	output(h.t, cmd)
	h.t.Logf("        the index of %d sessions was written in %.0f s", len(sessions), time.Since(began).Seconds())
}

// logRevisions returns, by session, what the Harness will call each log's revision: its file's
// device, inode, size and times. The sidecar reads again any log for which that is wrong.
func logRevisions(h *host) map[string]string {
	revisions := map[string]string{}
	stat := exec.Command("find", filepath.Join(h.Home, "sessions"), "-type", "f", "-exec", "stat", "-c", "%d:%i:%s:%.9Y:%.9Z %n", "{}", "+")
	stat.Env = append(stat.Environ(), "LC_ALL=C")
	for line := range strings.Lines(output(h.t, stat)) {
		revision, path, _ := strings.Cut(line, " ")
		revisions[filepath.Base(filepath.Dir(path))] = strings.ReplaceAll(revision, ".", "")
	}
	return revisions
}

// output runs a command that must succeed.
func output(t rig.T, cmd *exec.Cmd) string {
	exit := rig.Finish(t, cmd)
	if exit.Code != 0 {
		t.Fatalf("%s failed: %s", cmd, exit.Stderr)
	}
	return exit.Stdout
}
