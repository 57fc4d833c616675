//go:build unix

package landing_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/store"
)

func (b bench) checked(verify string, steps ...model.Step) *run.Record {
	b.T.Helper()
	request := b.Task(steps...)
	request.Worktree, request.Verify = true, run.Command{Line: verify, TimeoutMs: 60_000, Retries: 1}
	return b.Complete(request)
}

func TestWhatVerifyRewroteIsNeitherVerifiedNorUnsavedNorInTheWay(t *testing.T) {
	inRepository(t, "", func(b bench) {
		record := b.checked("echo tidy >new", model.Write("new", "untidy\n"))
		result := b.apply(record)
		enginetest.Equal(b.Bench, result.Verified, false)
		b.Contains(strings.Join(result.Warnings, " "), "verify rewrote new")
		enginetest.Equal(b.Bench, b.shell(b.Cwd, "cat new"), "untidy\n")
		listed, err := b.Landing.Worktrees(b.T.Context())
		b.Must(err)
		enginetest.Equal(b.Bench, listed[0].Dirty, false)

		b.Complete(b.Next(record, model.Bash("echo more >>new")))
		enginetest.Equal(b.Bench, fmt.Sprint(b.apply(record).Conflicts), "[]")
		enginetest.Equal(b.Bench, b.shell(b.Cwd, "cat new"), "tidy\nmore\n")
		b.Contains(b.prune(false), "removed ["+record.Worktree.Path+"]")
	})
}

func TestAPassInASecondRoundIsVerified(t *testing.T) {
	inRepository(t, "", func(b bench) {
		record := b.checked("echo x >>coverage; test -f fix", model.Write("new", "x"), model.Say("Done."), model.NextTurn(), model.Write("fix", "x"))
		enginetest.Equal(b.Bench, record.Verify.Rounds, 2)
		enginetest.Equal(b.Bench, b.apply(record).Verified, true)
		b.status("?? fix\n?? new\n")
	})
}

func TestAPassThatHadAnIgnoredFileOfTheRunsIsNotVerifiedWithoutIt(t *testing.T) {
	inRepository(t, "", func(b bench) {
		record := b.checked("test -f needed.log", model.Write("new", "x"), model.Write("needed.log", "x"))
		enginetest.Equal(b.Bench, b.apply(record).Verified, false)
		b.shell(b.Cwd, "printf x >needed.log")
		enginetest.Equal(b.Bench, b.apply(record).Verified, true)
	})
}

func TestAChangeThatMayLackFilesIsNotApplied(t *testing.T) {
	inRepository(t, "", func(b bench) {
		record := b.inWorktree(model.Bash("echo x >new"))
		record.Outcome.Digest.FilesNote = "The last look at the files failed."
		b.Must(b.Store.Write(b.T.Context(), func(t *store.Tx) error { return t.PutRun(record) }))
		_, err := b.Landing.Apply(b.T.Context(), b.about(record))
		b.WantError(err, fault.WrongState, "cannot be moved whole")
	})
}

func TestFilesThatHaveFailedSinceTheyPassedAreNotVerified(t *testing.T) {
	inRepository(t, "", func(b bench) {
		record := b.checked("true", model.Write("new", "x"))
		again := b.Next(record, model.Say("Nothing to do."))
		again.Verify = run.Command{Line: "false", TimeoutMs: 60_000}
		b.Failed(b.Start(again), run.CodeVerifyFailed)
		enginetest.Equal(b.Bench, b.apply(record).Verified, false)

		again = b.Next(record, model.Say("Nothing to do."))
		again.Verify = run.Command{Line: "true", TimeoutMs: 60_000}
		b.Complete(again)
		enginetest.Equal(b.Bench, b.apply(record).Verified, true)
	})
}

func TestAPassInPlaceDependsOnIgnoredFilesOfTheRunsToo(t *testing.T) {
	for name, folder := range map[string]string{"an ignored file": "sub", "an ignored folder": "project.log"} {
		t.Run(name, func(t *testing.T) {
			b := onTheFilesClock(t, "mkdir -p "+folder)
			request := b.Task(model.Write("needed.log", "x"))
			request.Cwd, request.Verify = filepath.Join(b.Cwd, folder), run.Command{Line: "grep x needed.log", TimeoutMs: 60_000}
			record := b.Complete(request)
			enginetest.Equal(b.Bench, b.apply(record).Verified, folder == "sub")
			b.user("echo y >" + folder + "/needed.log")
			enginetest.Equal(b.Bench, b.apply(record).Verified, false)
		})
	}
}

func TestAPassIsHeldToTheIgnoredFilesThatItHad(t *testing.T) {
	b := onTheFilesClock(t, ":")
	record := b.checked("grep x needed.log", model.Write("needed.log", "x"))
	b.Complete(b.Next(record, model.Write("needed.log", "y")))
	b.user("printf y >needed.log")
	enginetest.Equal(b.Bench, b.apply(record).Verified, false)
	b.user("printf x >needed.log")
	enginetest.Equal(b.Bench, b.apply(record).Verified, true)
}

func TestOtherLineEndsThanThoseThatPassedAreNotVerified(t *testing.T) {
	b := onTheFilesClock(t, `git config core.autocrlf input; printf 'true\r\n' >run.sh; git add run.sh; git commit -qm run`)
	record := b.checked("sh run.sh", model.Bash("echo true >run.sh"))
	dry := b.about(record)
	dry.DryRun = true
	told, err := b.Landing.Apply(t.Context(), dry)
	b.Must(err)
	enginetest.Equal(b.Bench, told.Verified, false)
	enginetest.Equal(b.Bench, b.apply(record).Verified, true)
}
