package webapi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"dsh-mcp/cordis"
)

// catchUpPause is how long the streams get to deliver what a history shows already.
const catchUpPause = 10 * time.Millisecond

func (h *host) watched() (*workMirror, error) {
	mirror := h.mirror.Load()
	if mirror == nil {
		return nil, fmt.Errorf("following a session's work: %w at %s: no watch is connected", cordis.ErrUnreachable, h.base)
	}
	return mirror, nil
}

// Work comes from the streams of a watch, where the end of one thing arrives a moment before the
// turn that it starts. So no work is believed only once the log is seen to hold nothing newer.
func (h *host) Work(ctx context.Context, sessionID string) (cordis.Work, error) {
	for began := time.Now(); ; {
		mirror, err := h.watched()
		if err != nil {
			return cordis.Work{}, err
		}
		before, _ := mirror.snapshot(sessionID)
		if isOpen(before) {
			return before, nil
		}
		page, err := call[historyPage](ctx, h, "session.history", fields{"sessionId": sessionID, "maxMessages": 1})
		if err != nil {
			return cordis.Work{}, except(cordis.CodeSessionNotFound, err)
		}
		work, session := mirror.snapshot(sessionID)
		caughtUp := len(page.Events) == 0 || page.Events[len(page.Events)-1].Event.Seq < before.NextSeq
		// The streams leave out a few events, which would be awaited for ever.
		if caughtUp || !session.live || isOpen(work) || time.Since(began) > reportLag {
			return work, nil
		}
		time.Sleep(catchUpPause)
	}
}

func isOpen(work cordis.Work) bool {
	return work.Running || len(work.Subagents) > 0 || work.Goal.Open() ||
		slices.ContainsFunc(work.Jobs, func(job cordis.Job) bool { return job.EndedAt == 0 })
}

// Stop pauses the goal, since the API cannot disarm one. It ends no job or terminal, and a
// subagent's report starts a turn that takes another Stop.
func (h *host) Stop(ctx context.Context, stop cordis.Stop) error {
	mirror, err := h.watched()
	if err != nil {
		return err
	}
	mirror.giveUp(stop.SessionID, func(string) bool { return true })
	work, session := mirror.snapshot(stop.SessionID)
	var failures []error
	if work.Goal.Open() {
		err := h.do(ctx, "goal.pause", fields{"sessionId": stop.SessionID, "ref": fields{"id": work.Goal.ID, "revision": session.goal.Goal.Revision}})
		// A refusal means that the goal has changed meanwhile.
		if cordis.CodeOf(err) == "" {
			failures = append(failures, err)
		}
	}
	if session.lastTurn <= stop.LastTurn {
		failures = append(failures, h.cancel(ctx, stop.SessionID, session.ancestors))
	}
	for _, id := range work.Subagents {
		_, child := mirror.snapshot(id)
		failures = append(failures, h.cancel(ctx, id, child.ancestors))
	}
	return errors.Join(failures...)
}

// cancel does not reach a subagent that runs only once; that one stops with its parent.
func (h *host) cancel(ctx context.Context, sessionID string, ancestors []string) error {
	if len(ancestors) > 0 {
		return h.do(ctx, "subagent.interrupt", fields{"parentSessionId": ancestors[0], "childSessionId": sessionID, "mode": "continuable"})
	}
	return except(cordis.CodeSessionNotFound, h.do(ctx, "session.cancel", fields{"sessionId": sessionID}))
}

func (h *host) KillJobs(_ context.Context, sessionID string, jobIDs []string) error {
	return h.giveUp(sessionID, jobIDs, "kill background jobs")
}

func (h *host) DetachJobs(_ context.Context, sessionID string, jobIDs []string) error {
	return h.giveUp(sessionID, jobIDs, "keep a background job's end from starting a turn")
}

func (h *host) giveUp(sessionID string, jobIDs []string, what string) error {
	mirror, err := h.watched()
	if err != nil {
		return err
	}
	mirror.giveUp(sessionID, func(id string) bool { return slices.Contains(jobIDs, id) })
	return unavailable(what)
}
