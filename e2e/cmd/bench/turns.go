package main

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

const (
	trivialPrompt = "Say that you understand."
	concurrency   = 16
	// afterTurn outlasts what a turn leaves for later: the Harness's writes, and the index's read.
	afterTurn = 1300 * time.Millisecond
)

func trivialTurns(l *lab) []row {
	const warmUp, rounds = 10, 41
	pair := l.fresh()
	ours, stock := pair.ours, pair.stock
	var wakes []time.Duration
	onMCP := func() time.Duration {
		began := time.Now()
		result := ours.runPrompt(ours.Cwd, trivialPrompt)
		replied := time.Now()
		wakes = append(wakes, replied.Sub(ours.turnEnd(result.Get("sessionId").Str)))
		return replied.Sub(began)
	}
	native := func() time.Duration { return stock.nativeTurn(rig.Object{"cwd": stock.Cwd}, trivialPrompt) }

	// Relay's route works in registered workspaces only, so its baseline does too.
	dir, relay := rig.TempDir(l.t), ours.relay()
	ours.workspace(dir)
	workspace := rig.Object{"workspaceId": stock.workspace(dir)}
	onRelay := timed(func() {
		run := relay.Call(l.t, "start_run", rig.Object{"workspace": dir, "task": trivialPrompt, "permissionPreset": "workspace-write"})
		run = relay.Call(l.t, "wait_run", rig.Object{"runId": run.Get("runId").Str})
		if run.Get("assistantText").Str != model.Plain || run.Get("finishedAt").Str == "" {
			l.t.Fatalf("the run did not complete: %s", run.Text)
		}
	})
	nativeInWorkspace := func() time.Duration { return stock.nativeTurn(workspace, trivialPrompt) }

	took := l.interleave(warmUp, rounds, onMCP, native, onRelay, nativeInWorkspace, burst(50, ours.cheapCall()))
	return []row{
		ratio("Trivial turn in a new session, on /mcp", took[0], "native", took[1], 1.2),
		ratio("The same on Relay's route", took[2], "native", took[3], 1.2),
		ratio("From turn/end to the waiter's reply", median(wakes[warmUp:]), "cheap call", took[4], 5),
	}
}

func turnInRepository(l *lab) []row {
	pair, r := l.fresh(), l.repository()
	repository, status := r.dir, timed(func() { r.git("status", "--porcelain") })
	took := l.interleave(3, 31,
		timed(func() {
			if result := pair.ours.runPrompt(repository, trivialPrompt); result.Get("digest.filesFrom").Str != "git" {
				l.t.Fatalf("the run took no snapshot: %s", result.Text)
			}
		}),
		func() time.Duration {
			return status() + pair.stock.nativeTurn(rig.Object{"cwd": repository}, trivialPrompt)
		},
	)
	return []row{
		ratio("Trivial turn in a git repository of 10,000 files", took[0], "native and git status", took[1], 1.5),
		shellCalls(l, repository),
	}
}

func shellCalls(l *lab, repository string) row {
	const calls = 50
	var steps []model.Step
	for i := range calls {
		steps = append(steps, model.Bash(fmt.Sprintf("echo more >>part%d/package%d/file%[2]d.txt", i%25, i)))
	}
	pair, prompt := l.fresh(), model.Script(append(steps, model.Say(model.Plain))...)
	took := l.interleave(1, 5,
		timed(func() {
			if result := pair.ours.runPrompt(repository, prompt); result.Get("digest.filesChanged.#").Int() != calls {
				l.t.Fatalf("the run's changes are not whole: %s", result.Text)
			}
		}),
		func() time.Duration { return pair.stock.nativeTurn(rig.Object{"cwd": repository}, prompt) },
	)
	return ratio("A turn of 50 shell calls in that repository", took[0], "native", took[1], 1.1)
}

func concurrentTurns(l *lab) []row {
	pair, prompt := l.fresh(), model.Script(model.Sleep(time.Second), model.Say(model.Plain))
	took := l.interleave(1, 5,
		timed(func() { l.together(concurrency, func(int) { pair.ours.runPrompt(pair.ours.Cwd, prompt) }) }),
		func() time.Duration {
			began, ends := time.Now(), make([]time.Time, concurrency)
			l.together(concurrency, func(i int) {
				ends[i] = pair.stock.turnEnd(pair.stock.startNatively(rig.Object{"cwd": pair.stock.Cwd}, prompt))
			})
			return slices.MaxFunc(ends, time.Time.Compare).Sub(began)
		},
	)
	return []row{ratio("16 concurrent 1 s turns", took[0], "native", took[1], 1.15)}
}

func chunkedTurn(l *lab) []row {
	const rounds, turnsInRound = 5, 4
	pair, prompt := l.fresh(), model.Script(model.Stream(2000, "word "))
	var with, without []time.Duration
	for range 1 + rounds {
		ours, stock := cpuTime(pair.ours.PID()), cpuTime(pair.stock.PID())
		l.interleave(0, turnsInRound,
			timed(func() { pair.ours.runPrompt(pair.ours.Cwd, prompt) }),
			timed(func() { pair.stock.nativeTurn(rig.Object{"cwd": pair.stock.Cwd}, prompt) }),
		)
		time.Sleep(afterTurn)
		l.settle()
		with = append(with, (cpuTime(pair.ours.PID())-ours)/turnsInRound)
		without = append(without, (cpuTime(pair.stock.PID())-stock)/turnsInRound)
	}
	return []row{ratio("Harness CPU for a 2,000-chunk turn", median(with[1:]), "no bundle", median(without[1:]), 1.05)}
}

func cheapCall(l *lab) []row {
	h := l.fresh().ours
	bare, body := h.probe.At("/bench/bare"), rig.Request("tools/call", rig.Object{"name": "none"})
	took := l.interleave(5, 21, burst(100, h.cheapCall()), burst(100, timed(func() {
		if reply := bare.Post(l.t, body); reply.Status != http.StatusOK {
			l.t.Fatalf("the bare route gave HTTP %d", reply.Status)
		}
	})))
	return []row{ratio("Cheap tool call", took[0], "bare Node route", took[1], 5)}
}
