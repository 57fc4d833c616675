//go:build unix

package host

import (
	"maps"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/cordis"
	"dsh-mcp/cordis/webapi"
	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// TestLevers tries, on one real Harness, the calls that reach beyond a session's turns.
func TestLevers(t *testing.T) {
	t.Parallel()
	h := rig.Start(t, rig.Options{Bundles: []string{probeBundle(t)}, NoEndpoint: true, Env: offlineGo(t)})
	shim := lab{remote: remote{h.URL + "/mcp"}, model: h.Model}
	shim.ready(t)
	host, err := webapi.Dial(h.URL)
	rig.Must(t, err)
	web := lab{remote: probeOf(t, host), model: h.Model, web: true}

	web.inParallel(t, "web", map[string]func(*testing.T, lab){
		"a job": testJobWakes, "subagents": testSubagentsReport, "a goal": testGoalRounds, "stop": testWebStop,
		"whole results": testWholeResults, "unconfined": testUnconfined,
	})
	shim.inParallel(t, "work", workContract)
	shim.inParallel(t, "shim", map[string]func(*testing.T, lab){
		"terminals": testStopEndsTerminals, "other presets": testOutcomesInOtherPresets, "execute cancelled": testExecuteCancelled,
		"cache": testCache, "offer to code": testOfferToolToCode, "withhold run_code": testWithholdFromCodePreset,
	})
	t.Run("a parked subagent", func(t *testing.T) { testParkedSubagent(t, h, shim) })
	t.Run("custom presets", func(t *testing.T) { testCustomPresets(t, h, shim, web) })
	t.Run("a crash and a reload", func(t *testing.T) { testSidecarGoes(t, h, shim) })
}

// A subagent that is interrupted with a message in its inbox neither goes on nor reports.
func testParkedSubagent(t *testing.T, h *rig.Harness, l lab) {
	gate := l.gate(t)
	c := l.begin(t, model.BackgroundSubagent(model.Say("begun"), gate.Hold()), model.Say("waiting"))
	child := gate.Await(t)
	l.notice(t, child, `#(event.Type=="assistant/streaming")`)
	address := rig.Object{"parentSessionId": c.id, "childSessionId": child, "mode": "continuable"}
	prompt := rig.Object{"content": []rig.Object{{"type": "text", "text": "more"}}}
	maps.Copy(prompt, address)
	h.Page(t).Call(t, "subagent.prompt", prompt)
	h.Page(t).Call(t, "subagent.interrupt", address)
	c.finished(t, 1, "waiting")

	c.call(t, "Stop", cordis.Stop{SessionID: c.id, LastTurn: 1})
	l.notice(t, child, `#(kind=="cold")`)
	c.finished(t, 1, "waiting")
}

func testSidecarGoes(t *testing.T, h *rig.Harness, l lab) {
	kept := l.begin(t, model.Job(until("go")), model.Job("sleep 600"), model.Bash("exit 3"), model.Say("started"))
	jobs := kept.awaitIdleWithJobs(t, 2)
	kept.call(t, "DetachJobs", kept.id, []string{jobs[0].ID, jobs[1].ID})
	kept.call(t, "WithholdCode", kept.id, true)
	cut := l.open(t, "")
	expectGone := cut.executeForEver(t.Context(), t)
	cut.offerGuess(t)
	cut.say(t, guess(0), model.EchoResult())
	before := l.await(t, "the tool's call", func(state gjson.Result) bool { return state.Get("waiting").Int() == 1 })

	signal(t, before, syscall.SIGKILL)
	awaitExit(t, before)
	l.ready(t)
	h.WriteConfig(t, rig.Object{"edited": true})
	l.await(t, "a new activation", func(state gjson.Result) bool {
		return state.Get("activation.id").Str != before.Get("activation.id").Str
	})

	expectGone()
	cut.finished(t, 1, "Error: The call got no answer. Try it again.")
	rig.Equal(t, l.offered(cut.id, "guess"), false)

	kept.call(t, "Stop", cordis.Stop{SessionID: kept.id, LastTurn: 1})
	kept.touch(t, "go")
	jobs = kept.awaitWork(t, "one job to end", func(w cordis.Work) bool { return w.Jobs[0].EndedAt != 0 }).Jobs
	if !jobs[0].Detached || jobs[0].Killed || !jobs[1].Detached || jobs[1].EndedAt != 0 {
		t.Errorf("the jobs are %+v", jobs)
	}
	kept.call(t, "Stop", cordis.Stop{SessionID: kept.id, LastTurn: 1, Detached: true})
	kept.awaitWork(t, "the other to be killed", func(w cordis.Work) bool { return w.Jobs[1].Killed })
	kept.finished(t, 1, "started")

	kept.say(t, workflow)
	rig.Expect(t, kept.results(t, cordis.LogQuery{}), "2.Command.exitCode", 3, "3.IsError", true)
}
