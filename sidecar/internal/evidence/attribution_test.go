//go:build unix

package evidence_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"dsh-mcp/internal/model"
	. "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/evidence"
	"dsh-mcp/sidecar/internal/harness/fake"
	"dsh-mcp/sidecar/internal/run"
)

func TestWhatTheUserSavesWhileARunOnlyReadsIsNotTheRuns(t *testing.T) {
	b := newBench(t, smallRepo)
	gate := b.Harness.Gate()
	record := b.Start(b.Task(model.Read("a"), model.Write("made", "x"), gate.Hold()))
	gate.Await(t)
	b.user("echo mine >>a; echo mine >new; rm b")
	gate.Release()
	Equal(b.Bench, fmt.Sprint(b.Ended(record, run.Completed).Outcome.Digest.FilesChanged), "[made]")
	b.user("echo mine >>made")
	b.lacks(b.want(record, "made:tool").Diff, "mine")
}

func TestAScanFollowsACommandByItself(t *testing.T) {
	b := newBench(t, smallRepo)
	gate := b.Harness.Gate()
	record := b.Start(b.Task(model.Bash("echo agent | tee -a a b"), gate.Hold()))
	gate.Await(t)
	ended := time.Now()
	// A scan that began before the gate was seen to be reached has done just as well, but the next follows soon.
	b.await("a scan", func() bool {
		at, err := b.Evidence.ScannedAt(t.Context(), record.ID)
		b.Must(err)
		return at.After(ended)
	})
	b.user("echo mine | tee -a a sub/c")
	gate.Release()
	b.Ended(record, run.Completed)
	b.lacks(b.want(record, "a:shared b:command").Diff, "mine")
}

func TestAJobsWritesAreTheRunsAndItsExitCodeIsKnown(t *testing.T) {
	b := newBench(t, smallRepo)
	gate := b.Harness.Gate()
	record := b.Start(b.Task(model.Job("until [ -e .git/go ]; do sleep 0.01; done; echo job >late; echo broke; exit 9"), gate.Hold(), model.AwaitJob()))
	gate.Await(t)
	b.want(record, "")
	b.user("touch .git/go")
	b.await("the job's end", func() bool { return len(b.Harness.RunningJobs()) == 0 })
	b.want(record, "late:command")
	b.user("echo mine >>a")
	gate.Release()
	job := b.Ended(record, run.Completed).Outcome.Digest.Commands[0]
	b.want(record, "late:command")
	Equal(b.Bench, *job.ExitCode, 9)
	Equal(b.Bench, job.Output, "broke")
}

func TestWaitingForAnApprovalIsAPause(t *testing.T) {
	t.Parallel()
	b := bench{New(t, `{"answerUserRequests": true}`)}
	b.user(smallRepo)
	record := b.Start(b.Task(model.Escalate("echo agent >>b", "to test")))
	asked := b.WaitFor(record, Patience).Pending[0]
	b.user("echo mine >>a")
	_, err := b.Approvals.Answer(t.Context(), b.Caller, asked.ID, "allow", nil)
	b.Must(err)
	b.Ended(record, run.Completed)
	b.want(record, "b:command")
}

func TestWhatTheUserSavesAfterACrashIsNotTheRuns(t *testing.T) {
	b := newBench(t, smallRepo)
	record := b.Start(b.Task(model.Bash("echo agent >>b; : >begun; sleep 600")))
	b.await("the command", func() bool { return b.Exists("begun") })
	b.Kill()
	b.Harness.Crash()
	b.user("echo mine >>a; echo mine >sub/new")
	b.Harness.Restart()
	b.Open()
	b.Failed(record, run.CodeInterrupted, "interrupted")
	b.want(record, "b:command begun:command")
}

func TestWhatACommandWritesWhileOnlyTheSidecarIsDownIsTheRuns(t *testing.T) {
	b := newBench(t, smallRepo+"echo mine >>a")
	record := b.Start(b.Task(model.Bash("touch .git/begun; until [ -e .git/go ]; do sleep 0.01; done; echo agent >>a; touch .git/done")))
	b.await("the command", func() bool { return b.Exists(".git/begun") })
	b.Kill()
	b.user("touch .git/go")
	b.await("its end", func() bool { return b.Exists(".git/done") })
	b.Open()
	b.Ended(record, run.Completed)
	b.Contains(b.want(record, "a:command").Diff, "\n mine\n+agent\n")
}

func TestWhatOurOwnCommandWritesIsNotTheRunsEvenBesideAJob(t *testing.T) {
	b := newBench(t, smallRepo)
	gate := b.Harness.Gate()
	record := b.Start(b.Task(model.Bash("echo agent >>b"), model.Job("sleep 600"), gate.Hold(), model.KillJob()))
	gate.Await(t)
	b.Must(b.Evidence.Exempt(t.Context(), record, func() error { b.user("echo checked | tee -a b report"); return nil }))
	gate.Release()
	b.Ended(record, run.Completed)
	b.lacks(b.want(record, "b:command").Diff, "checked")
}

func TestWhatTheUserHidDuringTheRunStaysOutOfTheDiff(t *testing.T) {
	b := newBench(t, smallRepo+"echo '*.key' >>.gitignore")
	gate := b.Harness.Gate()
	record := b.Start(b.Task(model.Bash("echo made >agent.key"), gate.Hold(), model.Bash("echo .env >.gitignore")))
	gate.Await(t)
	b.user("echo SECRET >user.key")
	b.want(record, "")
	gate.Release()
	b.Ended(record, run.Completed)
	b.lacks(b.want(record, ".gitignore:command agent.key:command user.key:command!ignored").Diff, "SECRET")
}

func TestAFailedLastScanIsSaidAndBoundsTheDiff(t *testing.T) {
	b := newBench(t, smallRepo)
	first, second := b.Harness.Gate(), b.Harness.Gate()
	record := b.Start(b.Task(model.Bash("echo agent >>b"), first.Hold(), model.Read("a"), model.Edit("a", "17\n", "seventeen\n"), second.Hold()))
	first.Await(t)
	b.want(record, "b:command")
	indexes, err := filepath.Glob(filepath.Join(b.Dir, "snapshots", "watches", record.ID, "*", "index"))
	b.Must(err)
	b.Must(os.WriteFile(indexes[0], []byte("damaged"), 0o600))
	first.Release()
	second.Release()
	b.Contains(b.Ended(record, run.Completed).Outcome.Digest.FilesNote, "last look at the files failed")
	b.user("echo mine | tee -a a b sub/c")
	page := b.want(record, "a:tool b:command")
	b.Contains(strings.Join(page.Notes, " "), "may be missing")
	b.Contains(page.Diff, "+seventeen")
	b.lacks(page.Diff, "mine")
}

// history plays random edits on a model of the files.
type history struct {
	random *rand.Rand
	files  map[string]string
	serial int
}

// edit returns a shell command, and the files that it touches.
func (h *history) edit(who string) (command string, touched []string) {
	h.serial++
	names := slices.Sorted(maps.Keys(h.files))
	old, text := names[h.random.IntN(len(names))], fmt.Sprint(who, h.serial)
	fresh := []string{"", "sub/", "deep/er/"}[h.random.IntN(3)] + text
	switch h.random.IntN(6) {
	case 0:
		h.files[fresh] = text + "\n"
		return fmt.Sprintf("mkdir -p deep/er sub; echo %s >%s", text, fresh), []string{fresh}
	case 1:
		delete(h.files, old)
		return "rm " + old, []string{old}
	case 2:
		h.files[fresh] = h.files[old]
		delete(h.files, old)
		return fmt.Sprintf("mkdir -p deep/er sub; mv %s %s", old, fresh), []string{old, fresh}
	case 3:
		h.files[old] = text + "\n"
		return fmt.Sprintf("echo %s >.git/draft; touch -t 200001010000 .git/draft; mv .git/draft %s", text, old), []string{old}
	case 4:
		var moved []string
		for _, name := range names {
			if rest, ok := strings.CutPrefix(name, "sub/"); ok {
				h.files["d"+text+"/"+rest], moved = h.files[name], append(moved, name, "d"+text+"/"+rest)
				delete(h.files, name)
			}
		}
		return "mkdir -p sub; mv sub d" + text, moved
	default:
		h.files[old] += text + "\n"
		return fmt.Sprintf("echo %s >>%s", text, old), []string{old}
	}
}

// TestRandomEditsByAnAgentAndByAUserInItsPauses holds the changes to a model of the files. Where the
// user is too hasty for a scan to come between, a file may be listed in doubt, but none may be missed.
func TestRandomEditsByAnAgentAndByAUserInItsPauses(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := &history{random: rand.New(rand.NewPCG(seed, 13)), files: map[string]string{}}
			setup := "git init -q; mkdir sub;"
			for i := range 16 {
				name := fmt.Sprint([]string{"f", "sub/f"}[i%2], i)
				h.files[name], setup = name+"\n", setup+fmt.Sprintf("echo %s >%[1]s;", name)
				if i == 11 {
					setup += commit
				}
			}
			b, start := newBench(t, setup), maps.Clone(h.files)
			type pause struct {
				gate          fake.Gate
				script        string
				before, after bool
			}
			var steps []model.Step
			var pauses []pause
			agent, user, doubted := map[string]bool{}, map[string]bool{}, map[string]bool{}
			for range 5 {
				if h.random.IntN(4) == 0 {
					name := fmt.Sprint("written", len(steps))
					h.files[name], agent[name], steps = name, true, append(steps, model.Write(name, name))
				} else {
					command, touched := h.edit("agent")
					steps = append(steps, model.Bash(command))
					for _, name := range touched {
						agent[name] = true
					}
				}
				p := pause{gate: b.Harness.Gate(), before: h.random.IntN(4) > 0, after: h.random.IntN(2) > 0}
				var touched []string
				p.script, touched = h.edit("user")
				for _, name := range touched {
					// A file that went, or whose folder did, has no change time of its own.
					_, exists := h.files[name]
					user[name], doubted[name] = true, doubted[name] || !p.before || !p.after && (!exists || strings.Contains(name, "/"))
				}
				steps, pauses = append(steps, p.gate.Hold()), append(pauses, p)
			}

			record := b.Start(b.Task(steps...))
			for _, p := range pauses {
				if p.gate.Await(t); p.before {
					time.Sleep(2 * time.Millisecond)
					b.changes(record, evidence.Query{Stat: true})
				}
				if b.user(p.script); p.after {
					b.changes(record, evidence.Query{Stat: true})
				}
				p.gate.Release()
			}
			_, changes, err := b.Evidence.ChangesOf(t.Context(), b.Ended(record, run.Completed))
			b.Must(err)

			listed := map[string]bool{}
			for _, change := range changes {
				if listed[change.Path] = true; !agent[change.Path] && !doubted[change.Path] {
					t.Errorf("%s is listed, and the agent never touched it", change.Path)
				}
				if user[change.Path] || !change.After.Exists() {
					continue
				}
				after, err := b.Evidence.Snapshots.Read(change.After)
				b.Must(err)
				Equal(b.Bench, string(after), h.files[change.Path])
			}
			for name := range agent {
				if !listed[name] && start[name] != h.files[name] && (!user[name] || start[name] != "" || h.files[name] != "") {
					t.Errorf("the agent's change to %s is missing", name)
				}
			}
		})
	}
}
