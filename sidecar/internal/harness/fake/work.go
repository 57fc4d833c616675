package fake

import (
	"context"
	"math"
	"slices"

	"dsh-mcp/cordis"
)

func (s *session) workChanged() {
	if s.crashed() {
		return
	}
	for _, each := range s.lineage() {
		each.notify(cordis.Notice{Kind: cordis.NoticeWork})
	}
}

// jobs returns those of the session and its subagents.
func (s *session) jobs() []*job {
	return slices.DeleteFunc(slices.Clone(s.h.jobs), func(j *job) bool { return !slices.Contains(j.owner.lineage(), s) })
}

// ifLive is do for a call that leaves a cold or unknown session alone.
func (c *Conn) ifLive(ctx context.Context, method, sessionID string, work func(*session)) error {
	return c.do(ctx, method, sessionID, func() error {
		if s := c.h.byID[sessionID]; s != nil && s.live {
			work(s)
		}
		return nil
	})
}

func (c *Conn) Work(ctx context.Context, sessionID string) (cordis.Work, error) {
	var work cordis.Work
	err := c.ifLive(ctx, "Work", sessionID, func(s *session) {
		work.NextSeq, work.Running = int64(len(s.log)), s.running
		for _, child := range s.subagents() {
			work.Subagents = append(work.Subagents, child.header.ID)
		}
		for _, j := range s.jobs() {
			work.Jobs = append(work.Jobs, j.Job)
		}
		if s.goal != nil {
			work.Goal = new(s.goal.Goal)
		}
	})
	if err != nil {
		return cordis.Work{}, err
	}
	return work, nil
}

func (c *Conn) Stop(ctx context.Context, stop cordis.Stop) error {
	return c.ifLive(ctx, "Stop", stop.SessionID, func(s *session) {
		for _, j := range s.jobs() {
			if stop.Detached || !j.Detached {
				j.kill()
			}
		}
		s.disarmGoal()
		for _, child := range s.subagents() {
			child.delegation.reports = false
			child.cancel(math.MaxInt)
			child.settle()
		}
		s.withdraw(func(m message) bool { return m.source != sourceUser })
		s.cancel(stop.LastTurn)
	})
}

func (c *Conn) KillJobs(ctx context.Context, sessionID string, jobIDs []string) error {
	return c.eachJob(ctx, "KillJobs", sessionID, jobIDs, (*job).kill)
}

func (c *Conn) DetachJobs(ctx context.Context, sessionID string, jobIDs []string) error {
	return c.eachJob(ctx, "DetachJobs", sessionID, jobIDs, func(j *job) {
		j.Detached, j.silent = true, true
		j.owner.workChanged()
	})
}

func (c *Conn) eachJob(ctx context.Context, method, sessionID string, jobIDs []string, work func(*job)) error {
	return c.ifLive(ctx, method, sessionID, func(s *session) {
		for _, j := range s.jobs() {
			if slices.Contains(jobIDs, j.ID) {
				work(j)
			}
		}
	})
}
