package engine

import (
	"context"
	"slices"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/store"
)

// Transcript is a session's messages and what it has open.
type Transcript struct {
	Header     cordis.Header
	Owner      *store.Owner
	Permission string
	// Messages are shared and must not be changed.
	Messages []fold.Message
	Pending  []Pending
}

// Transcript reads a session without waking it.
func (e *Engine) Transcript(ctx context.Context, caller access.Caller, sessionID string) (Transcript, error) {
	session, err := e.enter(ctx, caller, sessionID, false)
	if err != nil {
		return Transcript{}, err
	}
	defer session.Close()
	transcript := Transcript{Owner: session.owner}
	session.View(func(state mirror.State) {
		transcript.Header, transcript.Permission, transcript.Messages = state.Header, state.Permission, slices.Clip(state.Messages)
	})
	transcript.Pending, err = e.pendingIn(ctx, caller, session.Session)
	return transcript, err
}

func newOwner(caller access.Caller, header cordis.Header) *store.Owner {
	return &store.Owner{
		SessionID: header.ID, ID: caller.ID, Name: caller.Name, Version: caller.Version, Since: nowMs(),
		Cwd: header.Cwd, AgentPreset: header.AgentPreset,
	}
}

// Fork branches a session after its last completed turn. The new one is the caller's.
func (e *Engine) Fork(ctx context.Context, caller access.Caller, sessionID string) (store.Owner, error) {
	source, err := e.enter(ctx, caller, sessionID, false)
	if err != nil {
		return store.Owner{}, err
	}
	defer source.Close()
	if err := e.mayDrive(ctx, caller, source.Header()); err != nil {
		return store.Owner{}, err
	}
	// A fork that could not be recorded would be nobody's.
	if err := e.store.Check(ctx); err != nil {
		return store.Owner{}, err
	}
	// The copied events may hold a preset that the source has only on lease, or no longer.
	var preset string
	source.View(func(state mirror.State) { preset = state.Permission })
	unsettled, err := e.store.UnsettledIn(ctx, sessionID)
	if err != nil {
		return store.Owner{}, err
	}
	for i := range unsettled {
		if lease := unsettled[i].Lease; lease.Open() {
			preset = lease.Previous
		}
	}
	ctx = e.life
	header, err := e.host.Fork(ctx, sessionID)
	if err == nil && preset != "" {
		err = e.setPermission(ctx, header.ID, preset, true)
	}
	if err != nil {
		return store.Owner{}, err
	}
	var owner store.Owner
	err = e.store.WriteDurably(ctx, func(t *store.Tx) (err error) {
		owner, err = t.Claim(newOwner(caller, header))
		return err
	})
	return owner, err
}

// checkUnarchived enforces the archive, which the Harness itself may only hide.
func (e *Engine) checkUnarchived(ctx context.Context, sessionID string) error {
	archived, err := e.host.Archived(ctx)
	if slices.Contains(archived, sessionID) {
		return fault.New(fault.WrongState, "session %q is archived; unarchive it first (dsh_unarchive_session)", sessionID)
	}
	return unlessRefused(err)
}

// Archive archives a session. One that is at work is refused, unless stop says to stop that work.
func (e *Engine) Archive(ctx context.Context, caller access.Caller, sessionID string, stop bool) error {
	session, err := e.enter(ctx, caller, sessionID, false)
	if err != nil {
		return err
	}
	defer session.Close()
	unlock, err := e.lockSession(ctx, sessionID)
	if err != nil {
		return err
	}
	defer unlock()
	atWork := fault.New(fault.WrongState, "session %q is running; wait for it, or pass stopActivity: true to stop its work", sessionID)
	row, _ := e.sessions.Row(sessionID)
	if row.Running || len(e.sessions.RunningSubagents(sessionID)) > 0 {
		if !stop {
			return atWork
		}
		if err := e.quiet(ctx, session.Session); err != nil {
			return err
		}
	}
	if err = e.host.Archive(ctx, sessionID, stop); cordis.CodeOf(err) == cordis.CodeSessionActive {
		return atWork
	}
	return err
}

// Unarchive brings a session back.
func (e *Engine) Unarchive(ctx context.Context, caller access.Caller, sessionID string) error {
	session, err := e.enter(ctx, caller, sessionID, false)
	if err != nil {
		return err
	}
	session.Close()
	return e.host.Unarchive(ctx, sessionID)
}

// Commands lists a session's slash commands, which wakes it.
func (e *Engine) Commands(ctx context.Context, caller access.Caller, sessionID string) ([]cordis.Command, error) {
	session, err := e.enter(ctx, caller, sessionID, false)
	if err != nil {
		return nil, err
	}
	session.Close()
	return e.host.Commands(ctx, sessionID)
}

// RunCommand runs a line of the form "/name arguments".
func (e *Engine) RunCommand(ctx context.Context, caller access.Caller, sessionID, line string) (cordis.CommandResult, error) {
	if err := mayCommand(caller, "run commands"); err != nil {
		return cordis.CommandResult{}, err
	}
	session, err := e.enter(ctx, caller, sessionID, false)
	if err != nil {
		return cordis.CommandResult{}, err
	}
	defer session.Close()
	words := strings.Fields(line)
	if err := e.mayRunCommand(ctx, caller, session.Header(), words); err != nil {
		return cordis.CommandResult{}, err
	}
	result, err := e.host.RunCommand(ctx, sessionID, line)
	if cordis.CodeOf(err) != cordis.CodeUnknownCommand {
		return result, err
	}
	commands, err := e.host.Commands(ctx, sessionID)
	if err != nil {
		return result, err
	}
	names := make([]string, len(commands))
	for i, command := range commands {
		names[i] = "/" + command.Name
	}
	return result, fault.New(cordis.CodeUnknownCommand, "unknown command %s; this session has: %s", words[0], strings.Join(names, ", "))
}

func (e *Engine) mayRunCommand(ctx context.Context, caller access.Caller, header cordis.Header, words []string) error {
	if err := e.checkUnarchived(ctx, header.ID); err != nil {
		return err
	}
	if words[0] != "/permission" || len(words) == 1 {
		return e.mayDrive(ctx, caller, header)
	}
	// Narrowing a session is allowed even where driving it is not.
	limit, err := e.ceilingOf(ctx, caller)
	if preset := strings.Join(words[1:], " "); err == nil && !limit.covers(preset) {
		err = limit.refusal("permission preset " + preset)
	}
	return err
}
