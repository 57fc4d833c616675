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
	many := l.newPrefilled(manyStored)
	defer many.Stop(l.t)
	most := l.newPrefilled(mostStored)
	defer most.Stop(l.t)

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

// newPrefilled boots a Harness with those sessions, each with a stored run and in the index.
func (l *lab) newPrefilled(sessions []history.Session) *host {
	h, count := l.newHost(rig.Object{"keepRuns": 0, "keepRunsDays": 0}), len(sessions)
	template, began := l.template(), time.Now()
	done := func(what string) {
		l.t.Logf("        %3.0f s for the %s of %d sessions", time.Since(began).Seconds(), what, count)
		began = time.Now()
	}
	storeRuns(l.t, h, sessions)
	l.together(2, func(half int) { template.Write(l.t, sessions[half*count/2:(half+1)*count/2], h.Harness) })
	template.CacheTitles(l.t, sessions, h.Harness)
	done("runs and logs")
	l.prefill(h, sessions)
	done("index")
	h.boot()
	h.awaitIndex(count)
	return h
}

// prefill writes a stopped Harness's index as its sidecar would.
func (l *lab) prefill(h *host, sessions []history.Session) {
	var input bytes.Buffer
	revisions := logRevisions(h)
	for _, session := range slices.Backward(sessions) {
		messages, nextSeq := l.template().Messages(&session)
		rig.Must(l.t, json.NewEncoder(&input).Encode(rig.Object{
			"id": session.ID, "revision": revisions[session.ID], "updatedAt": session.At.UnixMilli(), "messages": messages, "nextSeq": nextSeq,
		}))
	}
	cmd := exec.Command("go", "run", "./sidecar/internal/search/prefill", filepath.Join(h.StateDir(), "index.db"))
	cmd.Dir, cmd.Stdin = rig.Tools(l.t).Root, &input
	output(l.t, cmd)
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
