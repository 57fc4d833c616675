//go:build unix

package landing_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/landing"
	"dsh-mcp/sidecar/internal/run"
)

// onTheFilesClock is [inRepository] outside a bubble, where the times of files tell who wrote them.
func onTheFilesClock(t *testing.T, script string) bench {
	t.Parallel()
	b := bench{enginetest.New(t, "")}
	b.user(smallRepository + "; " + script)
	return b
}

// user runs a script apart from what comes before and after by more than a tick of the files' clock.
func (b bench) user(script string) string {
	b.T.Helper()
	time.Sleep(15 * time.Millisecond)
	defer time.Sleep(15 * time.Millisecond)
	return b.shell(b.Cwd, script)
}

func (b bench) undo(record *run.Record) landing.Result {
	b.T.Helper()
	result, err := b.Landing.Undo(b.T.Context(), b.about(record))
	b.Must(err)
	return result
}

func TestUndoDeletesNothingThatTheRunOnlyMovedIntoSight(t *testing.T) {
	b := onTheFilesClock(t, "echo ONE >one.log; echo TWO >sub/two.log; mkdir dir.log; echo THREE >dir.log/three")
	record := b.Complete(b.Task(model.Bash("mv one.log one; mv dir.log dir; mv a b; echo x >new")))
	enginetest.Equal(b.Bench, fmt.Sprint(b.undo(record).Skipped), "[dir/three one]")
	enginetest.Equal(b.Bench, b.user("cat one dir/three"), "ONE\nTHREE\n")
	b.status("?? dir/\n?? one\n!! sub/two.log\n")
}

func TestUndoDeletesNoIgnoredFileThatTheRunMovedAndThenEdited(t *testing.T) {
	b := onTheFilesClock(t, "printf 'sub/env\\nsub/data/\\n' >>.gitignore; git commit -qam more; mkdir sub/data; echo ONE >sub/env; echo TWO >sub/data/d")
	record := b.Complete(b.Task(model.Bash("mv sub lib; for f in lib/c lib/env lib/data/d; do cat $f >next; echo lib >>next; mv next $f; done; echo x >lib/new")))
	enginetest.Equal(b.Bench, fmt.Sprint(b.undo(record).Skipped), "[lib/data/d lib/env]")
	enginetest.Equal(b.Bench, b.user("cat lib/env lib/data/d"), "ONE\nlib\nTWO\nlib\n")
	b.status("?? lib/\n")
}

func TestUndoSparesWhatAnotherRunWroteMeanwhile(t *testing.T) {
	b := onTheFilesClock(t, ":")
	mine := b.Start(b.Task(model.Write("mine", "x"), model.Bash("touch begun.log; until test -f over.log; do sleep 0.05; done")))
	for !b.Exists("begun.log") {
		time.Sleep(5 * time.Millisecond)
	}
	b.Complete(b.Task(model.Write("written", "x"), model.Bash("echo x >made")))
	gate := b.Harness.Gate()
	b.Start(b.Task(model.Write("unfinished", "x"), gate.Hold()))
	gate.Await(t)
	b.user("touch over.log")
	request := b.about(b.Ended(mine, run.Completed))
	request.Markers = true
	result, err := b.Landing.Undo(t.Context(), request)
	b.Must(err)
	enginetest.Equal(b.Bench, fmt.Sprint(result.Files), "[{mine deleted}]")
	enginetest.Equal(b.Bench, len(result.Conflicts), 3)
}

func TestUndoSparesTheUsersEditOfAFileThatGitDoesNotShow(t *testing.T) {
	b := onTheFilesClock(t, ":")
	for _, file := range []string{filepath.Join(b.Cwd, "notes.log"), filepath.Join(b.TempDir(), "notes")} {
		gate := b.Harness.Gate()
		request := b.Task(model.Write(file, "agent\n"), gate.Hold())
		request.Cwd = filepath.Dir(file)
		record := b.Start(request)
		gate.Await(t)
		b.user("echo mine >>" + file)
		gate.Release()
		b.Contains(fmt.Sprint(b.undo(b.Ended(record, run.Completed)).Conflicts), "somebody else edited it")
	}
}

func TestOddFilesGoThroughTwoRoundsAndComeBackAsTheyWere(t *testing.T) {
	b := onTheFilesClock(t, `git config core.autocrlf true; printf 'a\r\nb\r\n' >sub/crlf; echo x >sub/file; echo x >sub/tool; ln -s c sub/link
		git init -q sub/inner; (cd sub/inner; echo i >i; git add i; git commit -qm i); git add -A; git commit -qm odd
		echo staged >>sub/c; git add sub/c; echo unstaged >>sub/c; echo mine >"sub/it's \"mine\""`)
	const state = "find . -name .git -prune -o -type f -exec cksum {} + -o -type l -print | sort; find . -name .git -prune -o -type f -perm -100 -print; git ls-files -s"
	request := b.Task(model.Bash(`sh -c 'printf "c\r\n" >>crlf; rm file link; mkdir file; echo x >file/in; echo x >link; chmod +x tool; echo agent >>c; echo j >>inner/i'`))
	request.Worktree, request.Cwd = true, filepath.Join(b.Cwd, "sub")
	record, before := b.Complete(request), b.user(state)
	enginetest.Equal(b.Bench, len(b.apply(record).Files), 7)
	b.Complete(b.Next(record, model.Bash(`sh -c 'mv it* "$(printf "new\nline")"; rm -r file; ln -s c file; echo again >>c'`)))
	b.apply(record)
	applied := b.user(state)
	enginetest.Equal(b.Bench, applied, b.shell(record.Worktree.Path, state))
	b.user("echo later >>a")
	b.undo(record)
	b.user("seq 9 >a")
	enginetest.Equal(b.Bench, b.user(state), before)
	b.apply(record)
	enginetest.Equal(b.Bench, b.user(state), applied)
	b.Contains(b.prune(false), "removed ["+record.Worktree.Path+"]")
}

func TestUndoSparesAnEditThatNoScanToldFromTheAgents(t *testing.T) {
	b := onTheFilesClock(t, `printf '\357\273\277one\r\ntwo\r\n' >crlf; seq 9 >between; seq 9 >replaced`)
	gate := b.Harness.Gate()
	record := b.Start(b.Task(
		model.Read("crlf"), model.Edit("crlf", "one", "1"), model.Edit("crlf", "two", "2"), model.Read("between"), model.Edit("between", "1", "one"),
		model.Write("new", "x\n"), model.Write("new", "y\n"), gate.Hold(),
		model.Read("a"), model.Edit("a", "5", "five"), model.Read("between"), model.Edit("between", "9", "nine"),
		model.Read("mine"), model.Edit("mine", "draft", "final"), model.Read("replaced"), model.Write("replaced", "x\n")))
	gate.Await(t)
	b.user("echo user | tee -a a between replaced; echo user draft >mine")
	gate.Release()
	var spared []string
	for _, conflict := range b.undo(b.Ended(record, run.Completed)).Conflicts {
		spared = append(spared, conflict.Path)
	}
	enginetest.Equal(b.Bench, fmt.Sprint(spared), "[a between mine replaced]")
}

func TestUndoSparesWhatWasSavedJustAfterACommand(t *testing.T) {
	b := onTheFilesClock(t, ":")
	gate := b.Harness.Gate()
	record := b.Start(b.Task(model.Bash("echo x >new"), gate.Hold()))
	gate.Await(t)
	b.user("echo user >>a")
	gate.Release()
	b.undo(b.Ended(record, run.Completed))
	enginetest.Equal(b.Bench, b.user("tail -1 a"), "user\n")
}

func TestUndoGivesADeletedFileItsPermissionsBack(t *testing.T) {
	inRepository(t, "", func(b bench) {
		b.shell(b.Cwd, "echo secret >key; chmod 600 key")
		b.undo(b.Complete(b.Task(model.Bash("rm key"))))
		b.Contains(b.shell(b.Cwd, "ls -l key"), "-rw-------")
	})
}

func TestAPrivateFileStaysPrivateUnderAnotherName(t *testing.T) {
	b := onTheFilesClock(t, "echo secret >key; chmod 600 key a; touch -t 202001010000 a; git status")
	b.apply(b.inWorktree(model.Bash("mv key sub/key")))
	b.Contains(b.user("ls -l sub/key"), "-rw-------")
	b.undo(b.Complete(b.Task(model.Bash("mv a b"))))
	b.Contains(b.user("ls -l a"), "-rw-------")
}
