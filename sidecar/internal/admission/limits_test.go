package admission_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/admission"
	"dsh-mcp/sidecar/internal/approval"
	"dsh-mcp/sidecar/internal/auth/access"
	. "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
)

func tokenHolder(b *Bench, ceiling string, roots ...string) access.Caller {
	tokens, err := b.Auth.Tokens(b.T.Context())
	b.Must(err)
	secret, err := b.Auth.CreateToken(b.T.Context(), "ci"+strconv.Itoa(len(tokens)), ceiling, roots)
	b.Must(err)
	caller, _ := b.Auth.TokenHolder(b.T.Context(), secret)
	return caller
}

func TestTheOrderOfFolders(t *testing.T) {
	Test(t, "", func(b *Bench) {
		project, fallback, root := b.TempDir(), b.TempDir(), b.TempDir()
		b.Config.DefaultCwd = fallback
		task := b.Task()
		task.Caller.Project = project
		Equal(b, b.Complete(task).Cwd, b.Cwd)
		task.Cwd = ""
		Equal(b, b.Complete(task).Cwd, project)
		task.Caller.Project = ""
		Equal(b, b.Complete(task).Cwd, fallback)
		task.Caller = tokenHolder(b, "", root, b.Cwd)
		task.Caller.Project = project
		Equal(b, b.Complete(task).Cwd, root)
	})
}

func TestAFolderThatNobodyChoseIsNeverWritten(t *testing.T) {
	Test(t, `{"answerUserRequests": true}`, func(b *Bench) {
		b.Cwd = b.Harness.Cwd
		ctx, task := b.T.Context(), b.Task(model.Write("a.txt", "x"))
		task.Cwd = ""
		record := b.Complete(task)
		b.Contains(record.Lowered, "No folder was chosen", "cwd")
		b.Restart()
		fork, err := b.Browse.Fork(ctx, b.Caller, record.SessionID)
		b.Must(err)

		for _, id := range []string{"", record.SessionID, fork.SessionID} {
			writing := *task
			writing.SessionID, writing.PermissionPreset = id, access.WorkspaceWrite
			b.Refused(&writing, fault.Forbidden, "No folder was chosen")
		}
		task.Worktree = true
		b.Refused(task, fault.Forbidden, "No folder was chosen")
		_, err = b.Browse.RunCommand(ctx, b.Caller, record.SessionID, "/permission workspace-write")
		b.WantError(err, fault.Forbidden, "No folder was chosen")
		asking := b.WaitFor(b.Start(b.Next(record, model.Escalate("touch a.txt", "to write"))), Patience)
		_, err = b.Approvals.Answer(ctx, b.Caller, asking.Pending[0].ID, approval.Allow, nil)
		b.WantError(err, fault.Forbidden, "No folder was chosen")
		Equal(b, b.Exists("a.txt"), false)
	})
}

func TestASandboxThatWasAskedForHolds(t *testing.T) {
	Test(t, "", func(b *Bench) {
		for _, preset := range []string{"minimal", "code", "cordis"} {
			task := b.Task()
			task.AgentPreset = preset
			loose := b.Complete(task)
			Equal(b, loose.Unsandboxed, true)

			asked, next, limited := *task, b.Next(loose), *task
			asked.PermissionPreset, next.PermissionPreset, limited.Caller = access.WorkspaceWrite, access.ReadOnly, tokenHolder(b, access.WorkspaceWrite)
			for _, request := range []*admission.Request{&asked, next, &limited} {
				b.Refused(request, fault.Forbidden, preset, "outside the sandbox", "standard")
			}
			_, err := b.Browse.RunCommand(b.T.Context(), b.Caller, loose.SessionID, "/permission read-only")
			b.WantError(err, fault.Forbidden, "outside the sandbox")
			asked.PermissionPreset = access.FullAccess
			b.Complete(&asked)
		}
		Equal(b, b.Complete(b.Task()).Unsandboxed, false)
	})
}

func TestCodeToolsAreWithheldForExactlyTheRunsThatNeedIt(t *testing.T) {
	Test(t, "", func(b *Bench) {
		offered := func(record *run.Record) bool {
			requests := b.Harness.Model.Requests(record.SessionID)
			return slices.Contains(requests[len(requests)-1].Tools, "workflow")
		}
		first := b.Complete(b.Task())
		Equal(b, offered(first), true)
		review := b.Next(first)
		review.PermissionPreset, review.Exclusive = access.ReadOnly, true
		Equal(b, offered(b.Complete(review)), false)
		b.Harness.TypeOnPage(b.T, first.SessionID, "Go on.")
		time.Sleep(time.Second)
		Equal(b, offered(first), true)

		limited := b.Task()
		limited.Caller = tokenHolder(b, "")
		theirs := b.Complete(limited)
		Equal(b, offered(theirs), false)
		Equal(b, offered(b.Complete(b.Next(theirs))), true)
		limited.KeepJobs = true
		b.Refused(limited, fault.Forbidden, "keepJobs")
	})
}

func TestACallersOwnSandboxIsItsCeiling(t *testing.T) {
	Test(t, `{"answerUserRequests": true}`, func(b *Bench) {
		ctx, write := b.T.Context(), model.Write("a.txt", "x")
		reader, elsewhere, writer := b.Caller, b.Caller, b.Caller
		reader.Sandbox = &access.Sandbox{Mode: access.ReadOnly}
		elsewhere.Sandbox = &access.Sandbox{Mode: access.WorkspaceWrite, Writable: []string{b.TempDir()}}
		writer.Sandbox = &access.Sandbox{Mode: access.WorkspaceWrite, Writable: []string{b.Cwd}}
		wide := b.Complete(b.Task())
		for _, caller := range []access.Caller{reader, elsewhere} {
			for _, task := range []*admission.Request{b.Task(write), b.Next(wide, write)} {
				task.Caller = caller
				b.Contains(b.Complete(task).Lowered, "-s workspace-write")
				task.KeepJobs = task.SessionID != ""
				if !task.KeepJobs {
					task.PermissionPreset = access.WorkspaceWrite
				}
				b.Refused(task, fault.Forbidden, map[bool]string{true: "keepJobs", false: "above the ceiling"}[task.KeepJobs])
			}
		}
		Equal(b, b.Exists("a.txt"), false)
		Equal(b, b.Permission(wide.SessionID), access.WorkspaceWrite)

		task := b.Next(wide, write, model.Escalate("touch b.txt", "to write"))
		task.Caller = writer
		record := b.Start(task)
		b.Caller = writer
		pending := b.WaitFor(record, Patience).Pending[0]
		Equal(b, [2]bool{pending.Answerable, pending.Askable}, [2]bool{false, true})
		steer := b.Next(wide, write)
		steer.Caller, steer.Steer = reader, true
		b.Refused(steer, fault.Forbidden, "own sandbox is read-only")
		_, err := b.Approvals.Answer(ctx, writer, pending.ID, approval.Allow, nil)
		b.WantError(err, fault.Forbidden, "own sandbox is workspace-write")
		writer.ByPerson = true
		_, err = b.Approvals.Answer(ctx, writer, pending.ID, approval.Allow, nil)
		b.Must(err)
		Equal(b, b.Ended(record, run.Completed).Lowered, "")
		Equal(b, b.Exists("a.txt") && b.Exists("b.txt"), true)
	})
}

func TestARunsPermissionCannotBeWidenedUnderIt(t *testing.T) {
	Test(t, "", func(b *Bench) {
		task := b.Task(model.Sleep(time.Minute))
		task.PermissionPreset = access.ReadOnly
		_, err := b.Browse.RunCommand(b.T.Context(), b.Caller, b.Start(task).SessionID, "/permission workspace-write")
		b.WantError(err, fault.WrongState, "read-only until it ends")
	})
}

func TestNobodySteersOrAnswersForARunThatTheyCouldNotStart(t *testing.T) {
	Test(t, `{"answerUserRequests": true}`, func(b *Bench) {
		limited, sandboxed := tokenHolder(b, access.WorkspaceWrite), b.Caller
		sandboxed.Sandbox = &access.Sandbox{Mode: access.WorkspaceWrite, Writable: []string{b.Cwd}}
		first := b.Task()
		first.Caller = limited
		task := b.Next(b.Complete(first), model.Ask("Which?", "a", "b"))
		task.Policy.Allow = []string{"npm install"}
		record := b.Start(task)
		question := b.WaitFor(record, Patience).Pending[0]
		for reason, caller := range map[string]access.Caller{"workflow": limited, "allow": sandboxed} {
			steer := b.Next(record)
			steer.Caller, steer.Steer = caller, true
			b.Refused(steer, fault.Forbidden, reason)
			_, err := b.Admission.Steer(b.T.Context(), caller, record.ID, admission.Key{}, steer.Content)
			b.WantError(err, fault.Forbidden, reason)
			_, err = b.Approvals.Answer(b.T.Context(), caller, question.ID, "", []cordis.Reply{{ID: "q1", Custom: "Do this instead."}})
			b.WantError(err, fault.Forbidden, reason)
		}
	})
}

func TestASessionWithoutAChosenFolderIsNotReused(t *testing.T) {
	Test(t, "", func(b *Bench) {
		workspace, err := b.Browse.Register(b.T.Context(), cordis.Workspace{Path: b.Harness.Cwd})
		b.Must(err)
		task := b.Task()
		task.Cwd = ""
		b.Complete(task)
		task.Workspace, task.ReuseIdle, task.Exclusive, task.PermissionPreset = &workspace, true, true, access.WorkspaceWrite
		Equal(b, b.Complete(task).SessionReused, false)
	})
}
