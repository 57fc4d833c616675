package evidence

import (
	"context"
	"sync"
	"time"

	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/run"
)

const (
	// scanShare is how many times longer than its background scans a run lasts, at least.
	scanShare = 10
	// firstRest is how long after a scan the next follows if nothing asks for one. It then doubles.
	firstRest = 2 * time.Second
	// beatEach is how often the watch notes that we are alive, and beatGrace how late that may come.
	beatEach  = time.Second
	beatGrace = 3 * time.Second
)

// progress changes whenever a scan could tell the run's writes from those of others.
type progress struct {
	// turn is the newest one. Of its calls, writes have ended and may have written, and running may yet.
	turn, calls, writes, running int
	// subagentsAt is the last sign of life of a turn that may have subagents.
	subagentsAt int64
}

func progressOf(session *mirror.Session, delegated *bool) (p progress) {
	session.View(func(state mirror.State) {
		turn := state.LastTurn()
		if turn == nil {
			return
		}
		p = progress{turn: turn.Number, writes: len(turn.Spans), calls: turn.ToolCalls, running: len(turn.Running)}
		if *delegated = *delegated || turn.End == nil && turn.MayHaveDelegated; *delegated && state.HeardAt > state.LastEventAt {
			p.subagentsAt = state.HeardAt
		}
	})
	return p
}

// schedule says when to scan.
type schedule struct {
	began, scannedAt time.Time
	// spent is the time of all scans, and last that of the latest.
	spent, last time.Duration
	rest        time.Duration
}

// next returns the time of the next scan: as soon as the share allows it, but after a rest.
func (s *schedule) next() time.Time {
	allowed := s.began.Add(scanShare * (s.spent + s.last))
	if rested := s.scannedAt.Add(s.rest); rested.After(allowed) {
		return rested
	}
	return allowed
}

// note takes in what the run has done. A scan at the start of a call, after a pause, often finds the
// files as the user left them.
func (s *schedule) note(was, is progress) {
	switch {
	case is.writes > 0 && (is.writes != was.writes || is.turn != was.turn), is.subagentsAt > was.subagentsAt:
		s.rest = 0
	case is.calls != was.calls || is.running > was.running || is.turn != was.turn:
		s.rest = min(s.rest, firstRest/2)
	}
}

func (s *schedule) scanned(began, ended time.Time) {
	s.last = ended.Sub(began)
	s.spent, s.scannedAt, s.rest = s.spent+s.last, ended, max(firstRest, 2*s.rest)
}

// Follow scans a run's files in the background until ctx ends. A file's change time tells only who
// wrote it last; these scans tell whether the run had written it before.
func (r *Recorder) Follow(ctx context.Context, record *run.Record) {
	rec, _ := r.resume(record) // Collect tells of a recording that is lost
	if rec == nil {
		return
	}
	var beating sync.WaitGroup
	defer func() {
		beating.Wait()
		rec.watch.AliveUntil(clock.Now())
	}()
	beating.Go(func() {
		for ticks := time.Tick(beatEach); ; {
			rec.watch.AliveUntil(clock.Now().Add(beatGrace))
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
		}
	})
	// Without its log the run soon ends, or goes on with only the change times to tell.
	if session, err := r.Mirror.Open(ctx, record.SessionID); err == nil {
		defer session.Close()
		scanWhenDue(ctx, rec, session)
	}
}

func scanWhenDue(ctx context.Context, rec *recording, session *mirror.Session) {
	now, delegated := time.Now(), false
	plan, was := schedule{began: now, scannedAt: now, rest: firstRest}, progressOf(session, &delegated)
	due := time.NewTimer(firstRest)
	defer due.Stop()
	for {
		logged, _ := session.Next(ctx) // while the Harness is away, the timer alone wakes us
		is := progressOf(session, &delegated)
		plan.note(was, is)
		was = is
		due.Reset(time.Until(plan.next()))
		select {
		case <-logged:
		case <-due.C:
			began := time.Now()
			_ = rec.use(ctx, scanLimit, scan) // the next one finds what this one missed
			plan.scanned(began, time.Now())
		case <-ctx.Done():
			return
		}
	}
}
