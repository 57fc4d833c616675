package run

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// world is a run, and a session that a test moves by hand.
type world struct {
	record    Record
	now       int64
	log       *fold.Log
	inbox     []string
	cold      bool
	work      cordis.Work
	subagents []fold.Turn
	ahead     []*Outcome

	// effects and abort are what has been decided since they were last cleared.
	effects []Effect
	abort   bool
	wakeIn  int64
}

const epoch = 1_000_000_000

func newWorld() *world {
	return &world{now: epoch, log: fold.New(cordis.Header{ID: "session"}), record: Record{
		ID: "run", StartedAt: epoch, State: Preparing, JobGraceMs: 60_000, Memory: Memory{HasPrompt: true},
		Steps: []Step{{Kind: StepTask, RequestID: "task", Delivery: Pending}},
	}}
}

func (w *world) append(event cordis.Event) {
	event.Seq, event.Time = w.log.NextSeq, w.now
	w.log.Apply(&event)
}

func (w *world) enqueue(requestID string) {
	w.append(cordis.Event{Type: cordis.EventInbox, Splice: &cordis.Splice{
		Start: len(w.inbox), Inserted: []cordis.Queued{{MessageID: "m-" + requestID, RequestID: requestID}},
	}})
	w.inbox, w.cold = append(w.inbox, requestID), false
}

func (w *world) dequeue(requestID string, withdrawn bool) {
	if at := slices.Index(w.inbox, requestID); at >= 0 {
		w.append(cordis.Event{Type: cordis.EventInbox, Splice: &cordis.Splice{Start: at, Removed: 1, Withdrawn: withdrawn}})
		w.inbox = slices.Delete(w.inbox, at, at+1)
	}
}

// startTurn begins a turn, which takes the oldest prompt if there is one.
func (w *world) startTurn() {
	w.append(cordis.Event{Type: cordis.EventTurnStart, Turn: len(w.log.Turns) + 1})
	if w.work.Running = true; len(w.inbox) > 0 {
		w.dequeue(w.inbox[0], false)
	}
}

func (w *world) endTurn(end cordis.TurnEnd) {
	w.append(cordis.Event{Type: cordis.EventTurnEnd, End: &end})
	w.work.Running = false
}

func (w *world) call(name, arguments string) {
	w.append(cordis.Event{Type: cordis.EventToolCall, Call: &cordis.ToolCall{ID: "call", Name: name, Arguments: []byte(arguments)}})
}

func (w *world) startJob(id string) {
	w.call("bash", `{"run_in_background":true}`)
	w.work.Jobs = append(w.work.Jobs, cordis.Job{ID: id, SessionID: "session", Label: "sleep", StartedAt: w.now})
}

func (w *world) editJob(id string, edit func(*cordis.Job)) {
	w.work.Jobs = slices.Clone(w.work.Jobs)
	edit(&w.work.Jobs[slices.IndexFunc(w.work.Jobs, func(job cordis.Job) bool { return job.ID == id })])
}

// restart keeps of the record what a new process would read.
func (w *world) restart() { w.record.Memory = Memory{} }

// settle decides as a runner would: on the input alone, and then on the session until no more is asked.
func (w *world) settle(input Input) {
	if input != nil {
		w.take(Decide(&w.record, nil, input, w.now))
	}
	for reread, rounds := false, 0; rounds < 10; rounds++ {
		obs := Observe(w.log, !w.cold, w.record.Steps)
		obs.Subagents, obs.Ahead = w.subagents, w.ahead
		if reread {
			obs.Work, obs.ReadAt, obs.Flushed = new(w.work), w.now, true
		}
		decision := Decide(&w.record, obs, nil, w.now)
		if w.take(decision); !decision.Reread {
			return
		}
		reread = true
	}
	panic("Decide keeps asking to reread")
}

func (w *world) take(decision Decision) {
	w.record, w.wakeIn = decision.Record, decision.WakeInMs
	w.effects, w.abort = append(w.effects, decision.Effects...), w.abort || decision.Abort
}

// finishing returns the successful end of an effect that is under way.
func (w *world) finishing(kind EffectKind) (Finished, bool) {
	at := slices.IndexFunc(w.record.Memory.Underway, func(effect Effect) bool { return effect.Kind == kind })
	if at < 0 {
		return Finished{}, false
	}
	result := Finished{Effect: w.record.Memory.Underway[at]}
	switch kind {
	case Prepare:
		result.Preparation = &Preparation{SessionID: "session", Settings: w.record.Settings}
	case ReviewWork:
		result.Review = &Review{Turn: result.Turn, Digest: &fold.Digest{FilesChanged: []string{"a.go"}}, LinesChanged: 1}
	case RunSetup, RunVerify:
		result.Command, result.Preparation = &CommandEnd{Passed: true, ExitCode: new(0)}, &Preparation{}
	case Release:
		result.Lease = &Lease{Released: true}
	default:
	}
	return result, true
}

// describe says how the run stands, and what has been decided since the last time.
func (w *world) describe() string {
	r := &w.record
	lines := []string{string(r.State)}
	for _, effect := range w.effects {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("do %s %s", effect.Kind, strings.Join(effect.IDs, " "))))
	}
	if w.abort {
		lines = append(lines, "abort")
	}
	if w.effects, w.abort = nil, false; w.wakeIn != 0 && r.Outcome == nil {
		lines = append(lines, fmt.Sprintf("wake in %d ms", w.wakeIn))
	}
	if r.Outcome == nil {
		return strings.Join(lines, "\n")
	}
	lines[0] += ": " + string(r.Outcome.Verdict)
	if cause := r.Outcome.Error; cause != nil {
		lines = append(lines, fmt.Sprintf("%s: %s", cause.Code, cause.Message))
	}
	var steps []string
	for _, step := range r.Steps {
		steps = append(steps, fmt.Sprintf("%s %s", step.Kind, step.Delivery))
	}
	lines = append(lines, "steps: "+strings.Join(steps, ", "))
	for _, fact := range []struct {
		holds bool
		text  string
	}{
		{r.Outcome.Parked, "parked"}, {r.StoppedBy != "", "stopped by " + r.StoppedBy}, {r.Refusal() != nil, "refused"},
		{r.Steps[0].NeverDelivered, "its key is free"}, {r.Passed(), "passed"},
		{r.Goal != nil, "goal " + cmp.Or(r.GoalResult(), &GoalResult{}).Status},
	} {
		if fact.holds {
			lines = append(lines, fact.text)
		}
	}
	return strings.Join(append(lines, r.Leftovers()...), "\n")
}
