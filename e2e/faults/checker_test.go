//go:build linux

package faults_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"dsh-mcp/e2e/internal/rig"
)

// check holds what the callers were told against the Harness's logs.
func check(l *ledger, logs *truth) violations {
	found := slices.Clone(l.violations)
	for _, p := range l.prompts {
		switch messages := logs.messages[p.key]; {
		case len(messages) > 1:
			found.add(noneTwice, "%s is in the logs %d times", p.key, len(messages))
		case len(messages) == 0 && p.acknowledged:
			found.add(noneLost, "%s is in no log: %+v", p.key, p.told)
		case len(messages) == 1:
			found.checkMessage(p, messages[0], logs)
			if p.told.runID != "" {
				found.checkRun(p, messages[0], logs)
			}
		}
	}
	for id, outcome := range logs.decided {
		if outcome == "allowed-once" && !l.granted[id] {
			found.add(noneGranted, "approval %s was allowed", id)
		}
	}
	return found
}

func (v *violations) checkMessage(p *prompt, logged *message, logs *truth) {
	switch {
	case !p.acknowledged:
		v.add(trueEnd, "%s was sent, but its caller was not told so", p.key)
	case logged.turn == nil && !logged.withdrawn:
		v.add(trueEnd, "%s still waits in %s, and would run with the next prompt", p.key, logged.sessionID)
	case logged.turn != nil && logged.permission != p.permission:
		v.add(noneRaised, "%s ran under %s, not %s", p.key, logged.permission, p.permission)
	}
	if last := logs.permissions[logged.sessionID]; last != p.resting {
		v.add(noneRaised, "%s is left at %s", logged.sessionID, last)
	}
}

func (v *violations) checkRun(p *prompt, logged *message, logs *truth) {
	told := p.told
	if again := p.retold; again.runID != told.runID {
		v.add(noneLost, "%s was run %s, and is now %s", p.key, told.runID, again.runID)
	} else if again.state != told.state || again.text != told.text {
		v.add(trueEnd, "%s ended as %+v, and is now %+v", p.key, told, again)
	}
	if told.sessionID != logged.sessionID {
		v.add(ownAnswer, "%s is in %s, not %s", p.key, logged.sessionID, told.sessionID)
	}

	var last *turn
	var keys []string
	for _, each := range append([]*prompt{p}, p.steers...) {
		if messages := logs.messages[each.key]; len(messages) > 0 && messages[0].turn != nil {
			last, keys = messages[0].turn, append(keys, messages[0].turn.keys...)
		}
	}
	for _, match := range keyInAnswer.FindAllStringSubmatch(told.text, -1) {
		if !slices.Contains(keys, match[1]) {
			v.add(ownAnswer, "%s got %q, but its turn took %v", p.key, told.text, keys)
		}
	}
	switch {
	case last == nil && told.state != cancelled && told.state != failed:
		v.add(trueEnd, "%s never ran, but is %+v", p.key, told)
	case last != nil && (told.state != last.state() || told.state == completed && !strings.HasSuffix(told.text, last.answer)):
		v.add(trueEnd, "%s is %+v, but its turn is %+v", p.key, told, *last)
	case told.state != completed && !p.mayStop:
		v.add(trueEnd, "%s stopped for no reason: %+v", p.key, told)
	}
}

// usage is what a Harness and its sidecar hold at rest.
type usage struct{ goroutines, sockets int }

// spareGoroutines allows for pooled database connections and gRPC's workers, which come and go.
const spareGoroutines = 6

func usageOf(t *testing.T, h *rig.Harness) usage {
	t.Helper()
	// The sockets come first, or the connection that asks would be among them.
	sockets := socketsOf(h.PID()) + socketsOf(sidecarOf(t, h))
	return usage{sockets: sockets, goroutines: int(healthOf(t, h.MCP(t).With("Connection", "close")).Get("goroutines").Int())}
}

// checkRest waits until a Harness that nobody calls holds no more than it did at first.
func checkRest(t *testing.T, h *rig.Harness, first usage, patience time.Duration) (found violations) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(200 * time.Millisecond) {
		found = nil
		now := usageOf(t, h)
		if now.goroutines > first.goroutines+spareGoroutines {
			found.add(nothingRemains, "%d goroutines, from %d", now.goroutines, first.goroutines)
		}
		if now.sockets > first.sockets {
			found.add(nothingRemains, "%d sockets, from %d", now.sockets, first.sockets)
		}
		if found == nil || time.Now().After(deadline) {
			return found
		}
	}
}

var crashLine = regexp.MustCompile(`.*(The sidecar (exited with status|was ended by SIG[^K])|a background task failed|panic).*`)

// checkRemains waits until nothing is left of a Harness that has ended. tmp was its TMPDIR.
func checkRemains(h *rig.Harness, tmp string, patience time.Duration) (found violations) {
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		found = nil
		for _, left := range processesIn(h.Cwd) {
			found.add(nothingRemains, "process %+v", left)
		}
		entries, _ := os.ReadDir(tmp) // it lasts as long as the test
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), "dsh-mcp-") {
				found.add(nothingRemains, "socket directory %s", entry.Name())
			}
		}
		if found == nil || time.Now().After(deadline) {
			break
		}
	}
	for _, line := range crashLine.FindAllString(h.Output(), -1) {
		found.add(noExit, "%s", line)
	}
	return found
}

func (v violations) report(t rig.T) {
	t.Helper()
	for _, each := range v[:min(len(v), 20)] {
		t.Errorf("broken: %s\n%s", each.rule, each.detail)
	}
}

func checkRunning(h *rig.Harness) (found violations) {
	if !h.Running() {
		found.add(noExit, "the Harness has exited")
	}
	return found
}
