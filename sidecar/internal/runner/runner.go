package runner

import (
	"context"
	"reflect"
	"sync"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/background"
	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/run"
)

// Runner is one run in memory. One goroutine drives it; any number wait on it.
type Runner struct {
	pool *Pool
	id   string
	// launch is nil for a run that another process admitted.
	launch   *Launch
	freeSlot func()
	// contents has, by request id, the callers' prompts that are neither stored nor sent.
	contents sync.Map
	// arrived signals that inputs has more.
	arrived chan struct{}

	mu      sync.Mutex
	record  *run.Record
	changed chan struct{}
	inputs  []run.Input

	// lastWrite stores the run's end. It is set before that is shown, and is nil again once it has succeeded.
	lastWrite func() error

	// The rest is the driving goroutine's.
	saved   run.Record
	unsaved bool
	// acknowledged means that a caller may have been told of the run.
	acknowledged bool
	session      *mirror.Session
	stalled      bool
	jumps        clock.Jumps
	// abortEffect cuts short the last effect that can be.
	abortEffect context.CancelFunc
	// followed means that the run's files are being scanned.
	followed bool
	// readFailures and effectFailures count those in a row.
	readFailures, effectFailures failures
}

func (p *Pool) newRunner(record *run.Record) *Runner {
	return &Runner{
		pool: p, id: record.ID, record: new(*record), saved: *record, freeSlot: func() {}, abortEffect: func() {},
		arrived: make(chan struct{}, 1), changed: make(chan struct{}),
	}
}

// Current returns the record, which must not be changed, and a channel that closes when there is a newer one.
func (r *Runner) Current() (*run.Record, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.record, r.changed
}

// Record returns the record, which must not be changed.
func (r *Runner) Record() *run.Record {
	record, _ := r.Current()
	return record
}

// Await returns the record once done says so or the run has ended. If ctx ends first, it returns its error too.
func (r *Runner) Await(ctx context.Context, done func(*run.Record) bool) (*run.Record, error) {
	for {
		record, changed := r.Current()
		if record.Outcome != nil || done != nil && done(record) {
			return record, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return record, ctx.Err()
		}
	}
}

func (r *Runner) publish(record *run.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !reflect.DeepEqual(r.record, record) {
		r.record = record
		close(r.changed)
		r.changed = make(chan struct{})
	}
}

// Submit hands the runner an input.
func (r *Runner) Submit(input run.Input) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inputs = append(r.inputs, input)
	background.Nudge(r.arrived)
}

// Steer hands the runner a steer whose operation is in the store.
func (r *Runner) Steer(steer run.Steer, content []cordis.Part) {
	r.contents.Store(steer.RequestID, content)
	r.Submit(steer)
}

func (r *Runner) nextInput() run.Input {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.inputs) == 0 {
		return nil
	}
	input := r.inputs[0]
	r.inputs = r.inputs[1:]
	return input
}

// run drives the run to its end, whether or not anybody waits.
func (r *Runner) run() {
	group := r.pool.Group
	ctx, stopEffects := context.WithCancel(group.Context())
	defer func() {
		if r.session != nil {
			r.session.Close()
		}
		// Until its end is stored, the next process would take the run up again, and need its snapshot.
		if stopEffects(); r.Record().Outcome != nil && group.Retry("storing a run's outcome", r.saveOutcome) {
			r.pool.delist(r)
			group.WarnIf(r.pool.Evidence.Finish(group.Context(), r.id), "removing a run's snapshot")
		}
	}()
	if r.launch == nil {
		r.cancelStrayAttempt(ctx)
	}
	r.offerAgain(ctx)
	drive := func() { r.drive(ctx) }
	cause := group.Guard(drive)
	if cause == nil {
		return
	}
	// The ordinary way out stops the run's work too. It may meet the same bug, and then it is skipped.
	r.Submit(run.Fail{Cause: internalError(cause)})
	if group.Guard(drive) != nil {
		r.abandon(ctx, internalError(cause))
	}
}

func internalError(panicked any) *fault.Error {
	return fault.New(fault.Internal, "the sidecar failed while carrying out this run (%v); read the session, "+
		"and report this with sidecar.log", panicked)
}

func (r *Runner) drive(ctx context.Context) {
	for reread := false; ctx.Err() == nil && r.Record().Outcome == nil; {
		if record := r.Record(); record.StartSnapshot != nil && !r.followed {
			r.followed = true
			r.pool.Group.Go(func() { r.pool.Evidence.Follow(ctx, record) })
		}
		if input := r.nextInput(); input != nil {
			r.decide(ctx, nil, r.countFailure(ctx, input))
			continue
		}
		view, err := r.observe(ctx, reread)
		if ctx.Err() != nil {
			return
		}
		var wakeIn time.Duration
		if err != nil {
			wakeIn = r.noteReadFailure(ctx, err)
		} else {
			r.readFailures = failures{}
			decision := r.decide(ctx, view.Observation, nil)
			if reread = decision.Reread; reread || decision.Record.Outcome != nil || view.Observation == nil && observes(&decision.Record) {
				continue
			}
			wakeIn = sooner(time.Duration(decision.WakeInMs)*time.Millisecond, r.watchStall(view.Observation))
		}
		r.sleep(ctx, &view, wakeIn)
	}
}

func (r *Runner) sleep(ctx context.Context, view *view, wakeIn time.Duration) {
	var alarm, poll <-chan time.Time
	if wakeIn > 0 {
		alarm = time.After(wakeIn)
	}
	if r.pool.Standalone || r.unsaved {
		poll = time.After(pollEach)
	}
	for ; ; poll = time.After(pollEach) {
		select {
		case <-r.arrived:
		case <-view.logged:
		case <-view.aheadChanged:
		case <-alarm:
		case <-ctx.Done():
		case <-poll:
			if r.unsaved {
				_ = r.saveOrDefer(r.Record(), false)
			}
			r.readMailbox(ctx)
			continue
		}
		return
	}
}

// decide takes one step: the next record is stored and shown, and then its effects begin.
func (r *Runner) decide(ctx context.Context, obs *run.Observation, input run.Input) *run.Decision {
	previous := r.Record()
	now, jumped := r.jumps.Read()
	if jumped != 0 {
		previous = previous.AfterJump(jumped.Milliseconds(), now.UnixMilli())
		if obs != nil {
			// Nothing says on which side of the jump it was read.
			obs.Work = nil
		}
	}
	decision := run.Decide(previous, obs, input, now.UnixMilli())
	record := &decision.Record
	r.forgetDelivered(previous, record)
	if record.Outcome != nil {
		r.finish(record)
		return &decision
	}
	durable := false
	for _, effect := range decision.Effects {
		durable = durable || effect.NeedsDurableRecord()
	}
	var notStored error
	if durable || !r.unsaved && record.NeedsSaving(&r.saved) {
		notStored = r.saveOrDefer(record, durable)
	}
	r.acknowledged = r.acknowledged || record.Acknowledged()
	r.publish(record)
	if decision.Abort {
		r.abortEffect()
	}
	for _, effect := range decision.Effects {
		r.start(ctx, record, obs, effect, notStored)
	}
	return &decision
}

// finish frees the slot, stores the outcome and then wakes the waiters.
func (r *Runner) finish(record *run.Record) {
	p := r.pool
	if record.Attempt != nil && record.Attempt.StopAtFirstPass && record.Passed() {
		r.cancelOtherAttempts(record.Attempt)
	}
	r.freeSlot()
	if record.Worktree != nil && record.Steps[0].NeverDelivered && record.Setup.Line == "" && !p.Git.Removed(record.Worktree.Path) {
		// Its caller sends the prompt again, and gets another.
		_, err := p.Git.Discard(p.Group.Context(), record.Worktree.Path, true)
		p.Group.WarnIf(err, "removing an unused worktree")
	}
	// A retry should meet the true error again, and nothing should be left of a call that was refused.
	forget := !r.acknowledged && record.Steps[0].NeverDelivered && record.Refusal() != nil && !record.Lease.Open()
	r.lastWrite = func() error { return r.save(record, false) }
	if forget {
		r.lastWrite = r.deleteRow
	}
	_ = r.saveOutcome() // It is tried again when the goroutine ends.
	r.publish(record)
	if !forget {
		p.Changed(r)
	}
}

// abandon ends a run without [run.Decide].
func (r *Runner) abandon(ctx context.Context, cause *fault.Error) {
	record := *r.Record()
	if record.Outcome != nil {
		return
	}
	if lease, err := r.pool.restore(ctx, &record); err == nil {
		record.Lease = lease
	}
	record.State, record.Ending, record.Outcome = run.Done, nil, run.Failure(cause, clock.NowMs())
	r.finish(&record)
}

// watchStall tells of a run that stalls or recovers, and returns how soon it would stall.
func (r *Runner) watchStall(obs *run.Observation) time.Duration {
	if obs == nil {
		return 0
	}
	record := r.Record()
	stalled, stallsIn := r.pool.Stalled(record.SessionID, record.State, obs)
	if stalled != r.stalled {
		r.stalled = stalled
		r.pool.Changed(r)
	}
	return stallsIn
}

// sooner returns the shorter of two waits, of which zero means for ever.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
