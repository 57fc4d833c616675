package fake

import (
	"context"
	"fmt"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/clock"
)

// maxJobWakes is how many turns in a row the ends of jobs may start.
const maxJobWakes = 3

type job struct {
	cordis.Job
	owner *session
	abort context.CancelFunc
	done  chan struct{}
	ran   outcome
	// silent means that the agent gets no notice of its end; nor does it while the job is awaited.
	silent, awaited bool
}

func (s *session) startJob(box sandbox, line string) *job {
	ctx, abort := context.WithCancel(s.process)
	j := &job{owner: s, abort: abort, done: make(chan struct{})}
	j.Job = cordis.Job{ID: fmt.Sprintf("bash-%d", len(s.h.jobs)+1), SessionID: s.header.ID, Label: line, StartedAt: clock.NowMs()}
	s.h.jobs = append(s.h.jobs, j)
	s.workChanged()
	s.h.spawn(func() {
		var ran outcome
		s.h.unlocked(func() { ran = box.run(ctx, line) })
		if ctx.Err() == nil {
			j.ExitCode = &ran.exitCode
		}
		j.ran, j.EndedAt, j.Killed = ran, clock.NowMs(), ctx.Err() != nil
		abort()
		close(j.done)
		if !j.silent && !j.awaited && !s.crashed() {
			s.tellOfJob(j)
		}
		s.workChanged()
	})
	return j
}

// tellOfJob wakes an idle agent. A busy one reads the notice at its next step.
func (s *session) tellOfJob(j *job) {
	notice := s.h.newMessage(sourcePlugin, fmt.Sprintf("background job %s (bash: %s) finished %s", j.ID, j.Label, j.status()))
	if s.running || s.jobWakes == maxJobWakes {
		s.insert(notice, true)
		return
	}
	s.jobWakes++
	s.send(notice, false)
}

func (j *job) status() string {
	switch {
	case j.EndedAt == 0:
		return "[status: running]"
	case j.Killed:
		return "[status: killed]"
	}
	return fmt.Sprintf("[status: completed, exit code: %d]", *j.ExitCode)
}

func (j *job) kill() {
	j.silent = true
	j.abort()
}

// withJob runs a tool on the job that it names.
func (s *session) withJob(args arguments, tool func(*job) cordis.ToolResult) cordis.ToolResult {
	i := slices.IndexFunc(s.h.jobs, func(j *job) bool { return j.owner == s && j.ID == args.JobID })
	if i < 0 {
		return failure("", "unknown job %s", args.JobID)
	}
	return tool(s.h.jobs[i])
}

func (s *session) jobOutput(args arguments) cordis.ToolResult {
	return s.withJob(args, func(j *job) cordis.ToolResult {
		if args.Wait {
			j.awaited = true
			s.h.await(s.turn.ctx, j.done)
			j.awaited = false
		}
		return success("%s\n%s", j.ran.output, j.status())
	})
}

func (s *session) jobKill(args arguments) cordis.ToolResult {
	return s.withJob(args, func(j *job) cordis.ToolResult {
		j.kill()
		return success("requested cancellation of job %s", j.ID)
	})
}
