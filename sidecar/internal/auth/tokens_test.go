package auth_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/admission"
	"dsh-mcp/sidecar/internal/auth/access"
	et "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
)

const aboveCeiling = "above the ceiling"

// holderOf makes a token with the name of the bench's own caller, and returns its holder.
func holderOf(b *et.Bench, ceiling string, roots ...string) access.Caller {
	b.T.Helper()
	secret, err := b.Auth.CreateToken(b.T.Context(), b.Caller.Name, ceiling, roots)
	b.Must(err)
	holder, found := b.Auth.TokenHolder(b.T.Context(), secret)
	et.Equal(b, found, true)
	return holder
}

func from(caller access.Caller, request *admission.Request) *admission.Request {
	request.Caller = caller
	return request
}

func TestATokenThatCannotBeMadeIsRefused(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		create := func(name, ceiling string, roots ...string) error {
			_, err := b.Auth.CreateToken(b.T.Context(), name, ceiling, roots)
			return err
		}
		b.Must(create("taken", "Read-Only"))
		b.WantError(create(" TAKEN ", ""), fault.WrongState, "revoke it first")
		b.WantError(create(access.SelfcheckID, ""), fault.Invalid, "cannot name")
		b.WantError(create("typo", "readonly"), fault.Invalid, "workspace-write")
		b.WantError(create("typo", "", filepath.Join(b.Cwd, "none")), fault.Invalid, "does not exist")
		b.WantError(b.Auth.RevokeToken(b.T.Context(), "typo"), fault.NotFound, "no token named")
		tokens, err := b.Auth.Tokens(b.T.Context())
		b.Must(err)
		et.Equal(b, len(tokens), 1)
		et.Equal(b, tokens[0].Limits.MaxPermission, access.ReadOnly)
	})
}

func TestARevokedTokensWaitingCallStartsNothing(t *testing.T) {
	et.Test(t, `{"maxConcurrentTurns": 1}`, func(b *et.Bench) {
		holder := holderOf(b, "")
		b.Start(b.Task(model.Sleep(time.Hour)))
		time.AfterFunc(time.Minute, func() { b.Must(b.Auth.RevokeToken(b.T.Context(), holder.Name)) })
		b.Refused(from(holder, b.Task()), fault.Forbidden, "has been revoked")
		et.Equal(b, len(b.Harness.Turns("")), 1)
	})
}

func TestTheDefaultIsLoweredAndMoreIsRefused(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		holder := holderOf(b, access.ReadOnly)
		first := b.Complete(from(holder, b.Task(model.Write("own", "x"), model.Subagent(model.Write("child", "x")))))
		et.Equal(b, b.Exists("own") || b.Exists("child"), false)
		for _, wider := range []string{"workspace-write", "DANGER-FULL-ACCESS"} {
			steer := b.Next(first)
			steer.Steer = true
			for _, request := range []*admission.Request{b.Task(), b.Next(first), steer} {
				request.PermissionPreset = wider
				b.Refused(from(holder, request), fault.Forbidden, aboveCeiling, access.ReadOnly)
			}
			_, err := b.Browse.RunCommand(b.T.Context(), holder, first.SessionID, "/permission\t "+wider)
			b.WantError(err, fault.Forbidden, aboveCeiling)
		}
		fork, err := b.Browse.Fork(b.T.Context(), holder, first.SessionID)
		b.Must(err)
		et.Equal(b, b.Permission(fork.SessionID), access.ReadOnly)
	})
}

func TestAWideCeilingRaisesNothing(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		et.Equal(b, b.Permission(b.Complete(from(holderOf(b, access.FullAccess), b.Task())).SessionID), access.WorkspaceWrite)
	})
}

func TestAWiderSessionCannotBeDriven(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		ctx, holder := b.T.Context(), holderOf(b, access.ReadOnly)
		wider := b.Start(b.Task(b.Harness.Gate().Hold()))
		_, err := b.Admission.Steer(ctx, holder, wider.ID, admission.Key{}, b.Task().Content)
		b.WantError(err, fault.Forbidden, aboveCeiling, access.WorkspaceWrite)
		_, err = b.Browse.Fork(ctx, holder, wider.SessionID)
		b.WantError(err, fault.Forbidden, aboveCeiling)
		_, err = b.Browse.RunCommand(ctx, holder, wider.SessionID, "/goal write files")
		b.WantError(err, fault.Forbidden, aboveCeiling)

		b.Must(b.Browse.Cancel(ctx, holder, wider.SessionID))
		b.Ended(wider, run.Cancelled)
		b.Reboot(time.Second)
		b.WantError(b.Auth.MayDriveSession(ctx, holder, wider.SessionID), fault.Forbidden, aboveCeiling)
		b.Refused(from(holder, b.Next(wider)), fault.Forbidden, aboveCeiling)
		_, err = b.Browse.RunCommand(ctx, holder, wider.SessionID, "/permission read-only")
		b.Must(err)
		b.Complete(from(holder, b.Next(wider)))
	})
}

func TestATokenWorksOnlyInsideItsRoots(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		root, second := filepath.Join(b.Cwd, "sub"), b.TempDir()
		b.Must(os.MkdirAll(filepath.Join(root, "inner"), 0o700))
		b.Must(os.Mkdir(root+"ling", 0o700))
		b.Must(os.Symlink("../subling", filepath.Join(root, "link")))
		holder := holderOf(b, access.WorkspaceWrite, root, second)
		in := func(cwd string) *admission.Request {
			request := from(holder, b.Task())
			request.Cwd = cwd
			return request
		}
		for _, outside := range []string{b.Cwd, root + "ling", root + "/..", root + "/link", root + "/link/.."} {
			b.Refused(in(outside), fault.Forbidden, "outside the roots", root)
		}
		for cwd, want := range map[string]string{"": root, root + "/inner/": root + "/inner", second: second} {
			et.Equal(b, b.Complete(in(cwd)).Cwd, want)
		}
		elsewhere := b.Complete(b.Task())
		b.Refused(from(holder, b.Next(elsewhere)), fault.Forbidden, "outside the roots")
		_, err := b.Browse.Fork(b.T.Context(), holder, elsewhere.SessionID)
		b.WantError(err, fault.Forbidden, "outside the roots")
	})
}

func TestTheHarnesssOwnModelsOnlySendPrompts(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		own := access.Selfcheck()
		request := from(own, b.Task())
		request.Worktree = true
		b.Refused(request, fault.Forbidden, "may not make a worktree")
		first := b.Start(from(own, b.Task(model.Sleep(time.Hour))))
		_, err := b.Browse.RunCommand(b.T.Context(), own, first.SessionID, "/compact")
		b.WantError(err, fault.Forbidden, "may not run commands")
		b.Start(from(own, b.Task(model.Sleep(time.Hour))))
		b.Refused(from(own, b.Task()), fault.Busy, "2 turns at once")
	})
}
