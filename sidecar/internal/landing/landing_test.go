package landing_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/admission"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/harness/fake"
	"dsh-mcp/sidecar/internal/landing"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/store"
)

// bench has a repository in Cwd.
type bench struct{ *enginetest.Bench }

const smallRepository = "git init -q -b main; mkdir sub; seq 9 >a; echo c >sub/c; echo '*.log' >.gitignore; git add -A; git commit -qm first"

func inRepository(t *testing.T, settings string, test func(bench)) {
	enginetest.Test(t, settings, func(inner *enginetest.Bench) {
		b := bench{inner}
		b.shell(b.Cwd, smallRepository)
		test(b)
	})
}

func (b bench) shell(dir, script string) string {
	b.T.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, []string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_AUTHOR_NAME=test", "GIT_COMMITTER_NAME=test", "EMAIL=test@example.invalid",
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		b.T.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (b bench) status(want string) {
	b.T.Helper()
	enginetest.Equal(b.Bench, b.shell(b.Cwd, "git status --short --ignored"), want)
}

// inWorktree completes a run in a worktree.
func (b bench) inWorktree(steps ...model.Step) *run.Record {
	b.T.Helper()
	request := b.Task(steps...)
	request.Worktree = true
	return b.Complete(request)
}

func (b bench) about(record *run.Record) landing.Request {
	return landing.Request{Caller: b.Caller, SessionID: record.SessionID}
}

func (b bench) apply(record *run.Record) landing.Result {
	b.T.Helper()
	result, err := b.Landing.Apply(b.T.Context(), b.about(record))
	b.Must(err)
	return result
}

// refused holds apply, undo and discard to one refusal.
func (b bench) refused(request landing.Request, code fault.Code, words ...string) {
	b.T.Helper()
	_, err := b.Landing.Apply(b.T.Context(), request)
	b.WantError(err, code, words...)
	_, err = b.Landing.Undo(b.T.Context(), request)
	b.WantError(err, code, words...)
	_, err = b.Landing.Discard(b.T.Context(), request.Caller, []string{request.SessionID})
	b.WantError(err, code, words...)
}

func (b bench) prune(force bool, names ...string) string {
	b.T.Helper()
	pruned, err := b.Landing.Prune(b.T.Context(), names, false, force)
	b.Must(err)
	return fmt.Sprint("removed ", pruned.Removed, " kept ", pruned.Kept, " branches ", pruned.KeptBranches)
}

func TestWritingTakesTheRightToWriteThere(t *testing.T) {
	inRepository(t, "", func(b bench) {
		record := b.inWorktree(model.Write("new", "x"), model.Write("sub/new", "x"))
		_, err := b.Auth.CreateToken(b.T.Context(), b.Caller.Name, "", nil)
		b.Must(err)
		for reason, confine := range map[string]func(*access.Caller){
			"the ceiling of tester's token": func(c *access.Caller) { c.Limits = &access.Limits{MaxPermission: access.ReadOnly} },
			"outside the roots":             func(c *access.Caller) { c.Limits = &access.Limits{Roots: []string{filepath.Join(b.Cwd, "sub")}} },
			"the Harness's own models":      func(c *access.Caller) { c.Limits = &access.Limits{PromptsOnly: true} },
			"only its own sessions":         func(c *access.Caller) { *c = access.Named("other", "", ""); c.Limits = &access.Limits{} },
			"own sandbox is read-only":      func(c *access.Caller) { c.Sandbox = &access.Sandbox{Mode: access.ReadOnly} },
		} {
			request := b.about(record)
			confine(&request.Caller)
			b.refused(request, fault.Forbidden, reason)
		}
		request := b.about(record)
		request.Caller.Sandbox = &access.Sandbox{Mode: access.WorkspaceWrite, Writable: []string{b.Cwd}, Protected: []string{filepath.Join(b.Cwd, "sub")}}
		result, err := b.Landing.Apply(b.T.Context(), request)
		b.Must(err)
		b.Contains(fmt.Sprint(result.Conflicts), "sub/new your own sandbox")
		b.status("")
	})
}

func TestNothingIsAppliedToTheHarnesssFiles(t *testing.T) {
	inRepository(t, "", func(b bench) {
		b.Kill()
		b.Dir = filepath.Join(b.Cwd, "state")
		b.Open()
		result := b.apply(b.inWorktree(model.Write("state/planted", "x")))
		b.Contains(fmt.Sprint(result.Conflicts), "state/planted it belongs to the Harness")
		enginetest.Equal(b.Bench, b.Exists("state/planted"), false)
	})
}

func TestNothingIsMovedOrRemovedWhileTheSessionWorks(t *testing.T) {
	inRepository(t, "", func(b bench) {
		record, gate := b.inWorktree(model.Write("new", "x")), b.Harness.Gate()
		working := func() {
			b.T.Helper()
			b.refused(b.about(record), fault.WrongState, "still working")
			b.Contains(b.prune(true, record.SessionID), "removed []", "still working")
		}
		next := b.Start(b.Next(record, gate.Hold()))
		gate.Await(b.T)
		working()
		gate.Release()
		b.Ended(next, run.Completed)

		serving := b.Next(record, model.Job("sleep 600"), model.Say("It serves."))
		serving.KeepJobs = true
		b.Complete(serving)
		working()
		time.Sleep(time.Hour)
		enginetest.Equal(b.Bench, b.apply(record).Done, true)
	})
}

func TestPruneRemovesOnlyWhatIsSaved(t *testing.T) {
	inRepository(t, "", func(b bench) {
		b.shell(b.Cwd, "echo mine >>a; echo mine >mine")
		idle, report, edited := b.inWorktree(), b.inWorktree(model.Write("out.log/report", "x")), b.inWorktree(model.Bash("echo x >new; rm sub/c"))
		b.Contains(b.prune(false), "removed ["+idle.Worktree.Path+"]", "unsaved work in out.log/report", "unsaved work in new, sub/c")

		enginetest.Equal(b.Bench, fmt.Sprint(b.apply(report).Skipped), "[out.log/report]")
		b.apply(edited)
		_, err := b.Landing.Undo(b.T.Context(), b.about(edited))
		b.Must(err)
		b.Contains(b.prune(false), "removed []")
		b.apply(edited)
		b.shell(edited.Worktree.Path, "echo by hand >>new")
		b.Contains(b.prune(false), "removed []", "unsaved work in new;")
		b.shell(edited.Worktree.Path, "echo x >new; git add new; git commit -qm new")
		b.Contains(b.prune(false), "removed ["+edited.Worktree.Path+"]", "out.log/report", "branches ["+edited.Worktree.Branch+"]")
	})
}

func TestForceRemovesOnlyWhatIsNamed(t *testing.T) {
	inRepository(t, "", func(b bench) {
		first, second := b.inWorktree(model.Write("new", "x")), b.inWorktree(model.Write("new", "x"))
		_, err := b.Landing.Prune(b.T.Context(), nil, false, true)
		b.WantError(err, fault.Invalid, "names, or --all")
		_, err = b.Landing.Prune(b.T.Context(), []string{first.SessionID, "misspelt"}, false, true)
		b.WantError(err, fault.NotFound, `"misspelt" names no worktree`)
		// A slash alone is what a script's "$unset/" gives, and must not name those that have no session.
		_, err = b.Landing.AddWorktree(b.T.Context(), b.Cwd, "")
		b.Must(err)
		_, err = b.Landing.Prune(b.T.Context(), []string{"/"}, false, true)
		b.WantError(err, fault.NotFound, `"/" names no worktree`)
		enginetest.Equal(b.Bench, b.prune(true, second.Worktree.Branch), "removed ["+second.Worktree.Path+"] kept [] branches []")
		b.shell(first.Worktree.Path, "test -f new")
	})
}

func TestDiscardFailsAloudAndKeepsTheChange(t *testing.T) {
	inRepository(t, "", func(b bench) {
		record, inPlace := b.inWorktree(model.Write("new", "x")), b.Complete(b.Task())
		_, err := b.Landing.Discard(b.T.Context(), b.Caller, []string{record.SessionID, inPlace.SessionID})
		b.WantError(err, fault.Invalid, "no worktree of its own")
		b.shell(record.Worktree.Path, "test -f new; git pack-refs --all; touch $(git rev-parse --git-common-dir)/packed-refs.lock")
		_, err = b.Landing.Discard(b.T.Context(), b.Caller, []string{record.SessionID})
		b.WantError(err, fault.WrongState, "was not removed", "git is busy")
		b.Contains(b.prune(true, record.SessionID), "git is busy", " true}")
		b.shell(b.Cwd, "rm .git/packed-refs.lock")
		for range 2 {
			removed, err := b.Landing.Discard(b.T.Context(), b.Caller, []string{record.SessionID, record.SessionID})
			b.Must(err)
			enginetest.Equal(b.Bench, len(removed), 1)
		}
		enginetest.Equal(b.Bench, b.shell(b.Cwd, "git branch"), "* main\n")
		b.apply(record)
		b.status("?? new\n")
	})
}

func TestADiscardThatLosesAnyCallMayBeRetried(t *testing.T) {
	inRepository(t, "", func(b bench) {
		record := b.inWorktree(model.Write("new", "x"))
		time.Sleep(time.Minute)
		var last error
		for lost := int32(1); ; lost++ {
			var calls atomic.Int32
			mend := b.Harness.Intercept(func(call fake.Call) *fake.Fault {
				// The list is renewed in the background, so that call is not the discard's.
				return &fake.Fault{Lose: call.Method != "Sessions" && calls.Add(1) == lost}
			})
			_, err := b.Landing.Discard(b.T.Context(), b.Caller, []string{record.SessionID})
			mend()
			if err == nil {
				break
			}
			b.WantError(err, fault.HostFailed, "did not answer")
			last = err
		}
		b.WantError(last, fault.HostFailed, "was not removed")
	})
}

func TestAWorktreeThatNobodyWasToldOfIsRemoved(t *testing.T) {
	inRepository(t, "", func(b bench) {
		used := b.inWorktree(model.Say("changed nothing"))
		stranded, err := b.Landing.AddWorktree(b.T.Context(), b.Cwd, "")
		b.Must(err)
		edited, err := b.Landing.AddWorktree(b.T.Context(), b.Cwd, "")
		b.Must(err)
		b.shell(edited.Path, "echo mine >found-it")
		request := b.Task()
		request.Worktree = true
		b.Harness.Once("Prompt", fake.Fault{Lose: true})
		lost := b.Failed(b.Start(request), run.CodeNeverDelivered)
		b.Restart()
		time.Sleep(time.Minute)
		for path, removed := range map[string]bool{used.Cwd: false, edited.Path: false, stranded.Path: true, lost.Cwd: true} {
			if _, err := os.Stat(path); os.IsNotExist(err) != removed {
				b.T.Errorf("%s: %v, want it removed: %t", path, err, removed)
			}
		}
	})
}

func TestAttemptsThatCannotAllStartRunNothingAndLeaveNothing(t *testing.T) {
	inRepository(t, "", func(b bench) {
		request := b.Task()
		request.Attempts = &admission.Attempts{Count: 2}
		b.Harness.Once("Create", fake.Fault{Delay: time.Minute, Lose: true})
		b.Refused(request, fault.HostFailed, "did not answer")
		time.Sleep(time.Minute)
		b.Restart()
		time.Sleep(time.Minute)
		left, err := b.Landing.Worktrees(b.T.Context())
		b.Must(err)
		if turns := b.Harness.Turns(""); len(turns)+len(left) > 0 {
			b.T.Errorf("%d turns ran, and %d worktrees are left", len(turns), len(left))
		}
	})
}

func TestRunsAreKeptWhileTheirWorktreeIs(t *testing.T) {
	inRepository(t, `{"keepRunsDays": 1}`, func(b bench) {
		record, inPlace := b.inWorktree(model.Write("new", "x")), b.Complete(b.Task(model.Write("old", "x")))
		time.Sleep(26 * time.Hour)
		synctest.Wait()
		_, err := b.Landing.Undo(b.T.Context(), b.about(inPlace))
		b.WantError(err, fault.NotFound, "pruned")
		b.apply(record)
		b.status("?? new\n?? old\n")
	})
}

func TestUndoInPlaceSparesTheSessionsFolderAndRestoresIgnoredFiles(t *testing.T) {
	inRepository(t, "", func(b bench) {
		b.shell(b.Cwd, "mkdir empty; echo old >empty/kept.log")
		request := b.Task(model.Read("kept.log"), model.Write("kept.log", "new\n"), model.Write("new", "x"))
		request.Cwd = filepath.Join(b.Cwd, "empty")
		first := b.Complete(request)
		b.shell(b.Cwd, "test $(cat empty/kept.log) = new")
		one := b.about(first)
		one.RunID = "misspelt"
		_, err := b.Landing.Undo(b.T.Context(), one)
		b.WantError(err, fault.NotFound, `no run "misspelt"`)
		one.RunID = first.ID
		_, err = b.Landing.Undo(b.T.Context(), one)
		b.Must(err)
		enginetest.Equal(b.Bench, b.shell(b.Cwd, "ls empty; cat empty/*"), "kept.log\nold\n")
	})
}

func TestVerifiedMeansExactlyTheFilesThatPassed(t *testing.T) {
	inRepository(t, "", func(b bench) {
		b.shell(b.Cwd, "echo mine >>a")
		request := b.Task(model.Write("new", "x"))
		request.Worktree = true
		request.Setup = run.Command{Line: "echo x >setup.log", TimeoutMs: 60_000}
		request.Verify = run.Command{Line: "test -f new && echo x >coverage", TimeoutMs: 60_000}
		record := b.Complete(request)
		dry := b.about(record)
		dry.DryRun = true
		told, err := b.Landing.Apply(b.T.Context(), dry)
		b.Must(err)
		enginetest.Equal(b.Bench, told.Verified, false)
		enginetest.Equal(b.Bench, b.apply(record).Verified, true)
		b.status(" M a\n?? new\n")

		b.shell(b.Cwd, "touch since")
		enginetest.Equal(b.Bench, b.apply(record).Verified, false)
		b.shell(b.Cwd, "rm since")
		b.Complete(b.Next(record, model.Write("unchecked", "x")))
		enginetest.Equal(b.Bench, b.apply(record).Verified, false)
		b.Contains(b.prune(false), "removed ["+record.Worktree.Path+"]")
	})
}

func TestFilteredFilesSubmodulesAndLineEndsKeepTheirTrueBytes(t *testing.T) {
	inRepository(t, "", func(b bench) {
		b.shell(b.Cwd, `git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'
			printf 'secret filter=rot\ndos text eol=crlf\n' >.gitattributes; echo one >secret; printf 'one\r\n' >dos
			git init -q mod; echo one >mod/m; git -C mod add m; git -C mod commit -qm m; git submodule -q add ./mod mod
			touch -t 202001010000 secret dos mod/m; git add -A; git commit -qm more`)
		request := b.Task(model.Bash(`echo two >>secret; echo two >>mod/m; printf 'two\r\n' >>dos`))
		request.Worktree, request.Verify = true, run.Command{Line: "true", TimeoutMs: 60_000}
		record := b.Complete(request)
		enginetest.Equal(b.Bench, b.apply(record).Verified, true)
		enginetest.Equal(b.Bench, b.shell(b.Cwd, "cat secret mod/m dos"), "one\ntwo\none\ntwo\none\r\ntwo\r\n")
		b.Contains(b.prune(false), "removed ["+record.Worktree.Path+"]")
		_, err := b.Landing.Undo(b.T.Context(), b.about(record))
		b.Must(err)
		enginetest.Equal(b.Bench, b.shell(b.Cwd, "cat secret mod/m dos"), "one\none\none\r\n")
	})
}

func TestOutsideGitOnlyTheFileToolsWorkIsUndone(t *testing.T) {
	inRepository(t, "", func(b bench) {
		request := b.Task(model.Write("written", "x"), model.Bash("echo x >unseen"))
		request.Cwd = filepath.Join(b.TempDir(), "link")
		b.Must(os.Symlink(b.TempDir(), request.Cwd))
		result, err := b.Landing.Undo(b.T.Context(), b.about(b.Complete(request)))
		b.Must(err)
		b.Contains(strings.Join(result.Warnings, " "), "shell commands changed is not known")
		enginetest.Equal(b.Bench, b.shell(request.Cwd, "ls"), "unseen\n")
	})
}

func TestWorkFromThePageIsSaidToBeMissing(t *testing.T) {
	inRepository(t, "", func(b bench) {
		record := b.inWorktree(model.Write("new", "x"))
		enginetest.Equal(b.Bench, len(b.apply(record).Warnings), 0)
		time.Sleep(time.Minute)
		b.Harness.TypeOnPage(b.T, record.SessionID, model.Script(model.Write("typed", "x")))
		time.Sleep(time.Minute)
		b.Contains(strings.Join(b.apply(record).Warnings, " "), "outside its stored runs")
		b.Contains(b.prune(false), "unsaved work in typed;")
	})
}

func TestACheckoutThatWasMovedIsNotWrittenTo(t *testing.T) {
	inRepository(t, "", func(b bench) {
		record, elsewhere := b.inWorktree(model.Write("new", "x")), filepath.Join(b.TempDir(), "moved")
		b.Must(os.Rename(b.Cwd, elsewhere))
		b.Must(os.Symlink(elsewhere, b.Cwd))
		_, err := b.Landing.Apply(b.T.Context(), b.about(record))
		b.WantError(err, fault.WrongState, "moved or deleted")
	})
}

// Version 0.1.0 kept no manifest, and stored a run's change as two git trees.
func TestAWorktreeOfTheFirstReleaseIsStillAppliedAndPruned(t *testing.T) {
	inRepository(t, "", func(b bench) {
		record := b.inWorktree(model.Bash("echo 10 >>a; rm sub/c"))
		top := record.Worktree.Path
		trees := strings.Fields(b.shell(top, "rm $PWD.files; git write-tree; git add -A; git write-tree; git reset -q"))
		snapshot := func(tree string) *gittype.Snapshot {
			return &gittype.Snapshot{Root: top, Tree: tree, Store: "objects", Borrowed: []string{filepath.Join(b.Cwd, ".git", "objects")}}
		}
		old, outcome := *record, *record.Outcome
		old.StartSnapshot, outcome.EndSnapshot, old.Outcome = snapshot(trees[0]), snapshot(trees[1]), &outcome
		b.Must(b.Store.Write(b.T.Context(), func(t *store.Tx) error { return t.PutRun(&old) }))
		b.Must(os.Remove(filepath.Join(b.Dir, "snapshots", "lists", "run-"+record.ID)))

		b.Contains(b.prune(false), "unsaved work in a, sub/c;")
		b.apply(record)
		b.status(" M a\n D sub/c\n")
		b.Contains(b.prune(false), "removed ["+top+"]")
	})
}
