//go:build unix

package host

import (
	"path/filepath"
	"slices"
	"testing"

	"dsh-mcp/cordis"
	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestLeversOnCurrentLine(t *testing.T) {
	t.Parallel()
	s := probedStandIn(t)
	l := lab{remote: s.remote, model: s.model}
	l.inParallel(t, "work", map[string]func(*testing.T, lab){
		"a job": testJobWakes, "a goal": testGoalRounds, "stop": testStop, "kill": testKillJobs,
		"an orphaned subagent": testOrphanedSubagent, "a slow command": testPromotedCommand, "a patch": testApplyPatch,
	})
	t.Run("execute, offer and withhold", func(t *testing.T) {
		c := l.open(t, "")
		rig.Expect(t, c.execute(t, "echo a >&2; false | cat"), "exitCode", 1, "output", "a\n")
		rig.Contains(t, c.refused(t, cordis.CodeUnavailable, "SetCache", c.id, c.dir), "sandbox service")
		c.offerGuess(t)
		c.call(t, "WithholdCode", c.id, true)
		c.say(t, workflow, guess(1), guess(42))
		rig.Expect(t, c.results(t, cordis.LogQuery{}), "#.Text", []string{"workflow is not available in this run", "wrong", "right"})
	})
	t.Run("presets", func(t *testing.T) {
		rig.Expect(t, l.call(t, "Unconfined", "standard"), "@this", nil)
		rig.Expect(t, l.call(t, "Unconfined", "minimal"), "@this", []string{"apply_patch"})
		rig.Expect(t, s.control(t, "leases"), "@this", 0)
	})
	t.Run("a session that has moved, and is stored in an old format", func(t *testing.T) {
		c, moved := l.open(t, "minimal"), rig.TempDir(t)
		s.control(t, "move", c.id, moved)
		rig.Expect(t, c.notice(t, c.id, `#(event.Type=="`+cordis.EventMoved+`").event`), "Value", moved)
		s.control(t, "evict", c.id)
		s.control(t, "age", c.id)
		rig.Expect(t, c.row(t, c.id), "cwd", moved, "agentPreset", "minimal", "live", nil)
		rig.Expect(t, c.call(t, "Revisions"), c.id, cordis.RevisionOldFormat)
	})
	t.Run("addresses", func(t *testing.T) {
		rig.Expect(t, s.ready(t), "activation.origin", s.base)
		rig.Expect(t, s.get(t, "signIn").Result, "@this", s.base+"/?token=launch")
	})
}

func testOrphanedSubagent(t *testing.T, l lab) {
	gate := l.gate(t)
	c := l.begin(t, model.Subagent(model.BackgroundSubagent(gate.Hold())), model.Say("left"))
	orphan := gate.Await(t)
	c.awaitWork(t, "only the orphan to be left", func(w cordis.Work) bool { return !w.Running && slices.Equal(w.Subagents, []string{orphan}) })
	gate.Release()
	c.finished(t, 1, "left")
}

func testPromotedCommand(t *testing.T, l lab) {
	c := l.begin(t, model.Bash("exit 2"), model.Call("bash", rig.Object{"command": until("go") + "; exit 3", "timeoutMs": 50}),
		model.Say("waiting"), model.NextTurn(), model.Say("it ended"))
	id := c.awaitIdleWithJobs(t, 1)[0].ID
	c.touch(t, "go")
	if jobs := c.finished(t, 2, "it ended").Jobs; len(jobs) != 1 || jobs[0].ExitCode == nil || *jobs[0].ExitCode != 3 {
		t.Errorf("the jobs are %+v", jobs)
	}
	rig.Expect(t, c.results(t, cordis.LogQuery{}), "#.Command", []rig.Object{{"exitCode": 2}, {"jobId": id}})
}

func testApplyPatch(t *testing.T, l lab) {
	c := l.open(t, "")
	c.touch(t, "old")
	c.say(t, model.Call("apply_patch", rig.Object{"input": "*** Add File: new\n+secret\n*** Delete File: old"}))
	rig.Expect(t, c.results(t, cordis.LogQuery{}), "0.Wrote", []rig.Object{{"path": filepath.Join(c.dir, "new")}, {"path": filepath.Join(c.dir, "old"), "deleted": true}})
	rig.Expect(t, c.ended(t, c.id), toolCall+".Arguments.input", "*** Add File: new\n*** Delete File: old")
}
