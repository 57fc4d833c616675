package run

import (
	"encoding/json"
	"flag"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
)

// history moves a world at random, and holds the run to its promises.
type history struct {
	*world
	delivered map[string]int
}

func TestAnyHistoryEndsTrulyAndSendsNothingTwice(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
	}
	rapid.Check(t, func(t *rapid.T) {
		h := &history{world: newWorld(), delivered: map[string]int{}}
		h.record.Steps[0].Stored, h.record.Resume = rapid.Bool().Draw(t, "stored"), rapid.Bool().Draw(t, "resume")
		h.record.Budget.MaxTurnMs = rapid.SampledFrom([]int64{0, 100_000}).Draw(t, "budget")
		h.record.Verify = Command{Line: rapid.SampledFrom([]string{"", "test"}).Draw(t, "verify"), Retries: 1}
		h.record.Lease, h.record.KeepJobs = &Lease{}, rapid.Bool().Draw(t, "keepJobs")
		h.settle(nil)
		for range 80 {
			h.step(t, rapid.IntRange(0, 39).Draw(t, "move"))
		}
		// Left in peace, every run ends.
		for i := 0; h.record.Outcome == nil; i++ {
			if h.step(t, []int{0, 20, 24, 28, 30}[i%5]); i > 500 {
				t.Fatalf("the run does not end: %s", h.describe())
			}
		}
	})
}

func (h *history) step(t *rapid.T, move int) {
	if h.record.Outcome != nil {
		return
	}
	h.now++
	var input Input
	turnOpen := h.log.OpenTurn() != nil
	switch {
	case move < 20 && len(h.record.Memory.Underway) > 0:
		input = h.carryOut(t, h.record.Memory.Underway[move%len(h.record.Memory.Underway)].Kind, move >= 17)
	case move < 20:
	case move < 24 && !turnOpen && len(h.inbox) > 0 && !h.cold:
		h.startTurn()
	case move < 24:
	case move < 28 && turnOpen:
		h.endTurn(cordis.TurnEnd{Reason: cordis.EndCompleted})
	case move < 28:
	case move < 31:
		h.now += 40_000
	case move < 33 && turnOpen:
		h.startJob("job" + strconv.Itoa(len(h.work.Jobs)))
	case move == 33 && len(runningJobs(h.work.Jobs)) > 0:
		h.editJob(runningJobs(h.work.Jobs)[0].ID, func(job *cordis.Job) { job.EndedAt = h.now })
	case move == 34:
		input = Steer{RequestID: "steer" + strconv.FormatInt(h.now, 10)}
	case move == 35 && rapid.IntRange(0, 3).Draw(t, "cancel") == 3:
		input = Cancel{}
	case move == 36 && rapid.IntRange(0, 3).Draw(t, "crash") == 3:
		h.move(nil, "crash", "", "")
	case move > 36:
		h.restart()
	}
	stored, _ := json.Marshal(h.record)
	before := h.record
	h.settle(input)
	if again, _ := json.Marshal(before); !reflect.DeepEqual(stored, again) {
		t.Fatal("Decide changed the record that it was given")
	}
	h.checkEnd(t)
}

// carryOut does to the session what an effect asks. A bad one loses its reply, or fails.
func (h *history) carryOut(t *rapid.T, kind EffectKind, bad bool) Finished {
	result, _ := h.finishing(kind)
	switch kind {
	case Send:
		if !bad || rapid.Bool().Draw(t, "arrives") {
			if h.delivered[result.IDs[0]]++; h.delivered[result.IDs[0]] > 1 {
				t.Fatalf("%s was sent twice", result.IDs[0])
			}
			h.enqueue(result.IDs[0])
		}
	case Withdraw:
		for _, id := range result.IDs {
			h.dequeue(id[len("m-"):], true)
		}
	case DetachJobs:
		for _, job := range runningJobs(h.work.Jobs) {
			h.editJob(job.ID, func(job *cordis.Job) { job.Detached = slices.Contains(result.IDs, job.ID) })
		}
	case StopTree, KillJobs:
		for _, job := range h.work.Jobs {
			if job.EndedAt == 0 && (!job.Detached || slices.Contains(result.IDs, job.ID)) {
				h.editJob(job.ID, func(job *cordis.Job) { job.Killed, job.EndedAt = true, h.now })
			}
		}
		if open := h.log.OpenTurn(); kind == StopTree && open != nil && open.Number <= result.Turn {
			h.endTurn(cordis.TurnEnd{Reason: cordis.EndAborted})
		}
	case RunVerify:
		result.Command.Passed = !bad
		return result
	default:
	}
	if bad {
		return Finished{Effect: result.Effect, Doubt: fault.New(fault.HostFailed, "no reply came")}
	}
	return result
}

func (h *history) checkEnd(t *rapid.T) {
	r := &h.record
	switch {
	case r.Outcome == nil:
	case h.log.OpenTurn() != nil || len(h.inbox) > 0 || len(runningJobs(h.work.Jobs)) > 0 || len(r.Memory.Underway) > 0:
		t.Fatalf("work is left at the end: %s", h.describe())
	case r.Outcome.Verdict != Completed && slices.ContainsFunc(h.work.Jobs, func(job cordis.Job) bool { return job.EndedAt == 0 }):
		t.Fatalf("a job was kept by a run that did not complete: %s", h.describe())
	case r.Lease.Open():
		t.Fatal("the permission was not put back")
	case r.Steps[0].NeverDelivered && h.delivered["task"] > 0:
		t.Fatal("the key is free although the task was delivered")
	case r.Outcome.Verdict == Completed && (h.log.LastTurn().End.Reason != cordis.EndCompleted || r.Verify.Line != "" && !r.Verify.Passed):
		t.Fatalf("it did not complete: %s", h.describe())
	case slices.ContainsFunc(h.work.Jobs, func(job cordis.Job) bool {
		return job.Killed && !slices.ContainsFunc(r.Jobs, func(named Job) bool { return named.ID == job.ID })
	}):
		t.Fatalf("a job was killed and not named: %s", h.describe())
	}
}
