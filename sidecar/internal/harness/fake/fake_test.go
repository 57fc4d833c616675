package fake_test

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"dsh-mcp/cordis"
	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/harness/fake"
)

// The contract suite covers what the real Harness also does. These are the fake's own levers.

type bench struct {
	*testing.T
	*fake.Harness
	host *fake.Conn
	id   string
}

func inBubble(t *testing.T, test func(bench)) {
	synctest.Test(t, func(t *testing.T) {
		b := bench{T: t, Harness: fake.New(t)}
		b.host = b.Connect()
		header, err := b.host.Create(t.Context(), cordis.NewSession{})
		b.must(err)
		b.id = header.ID
		test(b)
	})
}

func (b bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b bench) equal(got, want any) {
	b.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		b.Error(diff)
	}
}

func (b bench) prompt(steps ...model.Step) error {
	content := []cordis.Part{{Type: cordis.PartText, Text: model.Script(steps...)}}
	return b.host.Prompt(b.Context(), cordis.Prompt{SessionID: b.id, RequestID: rand.Text(), Content: content})
}

// ends lets an hour pass, and returns how each turn ended.
func (b bench) ends() (ends []string) {
	time.Sleep(time.Hour)
	for _, turn := range b.Turns(b.id) {
		ends = append(ends, turn.End)
	}
	return ends
}

func (b bench) files() (names []string) {
	paths, err := filepath.Glob(filepath.Join(b.Cwd, "*"))
	b.must(err)
	for _, path := range paths {
		names = append(names, filepath.Base(path))
	}
	return names
}

func TestWorkBeyondATurnFollowsTheBubblesClock(t *testing.T) {
	inBubble(t, func(b bench) {
		b.must(b.prompt(model.Job("sleep 600; echo job > a"), model.BackgroundSubagent(model.Bash("sleep 1200; touch b")), model.NextTurn(),
			model.Write("c", ""), model.NextTurn(), model.Write("d", "")))
		time.Sleep(15 * time.Minute)
		b.equal(b.files(), []string{"a", "c"})
		b.equal(len(b.ends()), 3)
		b.equal(b.files(), []string{"a", "b", "c", "d"})
	})
}

func TestTheRecordHasEachCallsPermission(t *testing.T) {
	inBubble(t, func(b bench) {
		gate := b.Gate()
		b.must(b.prompt(model.Write("a", ""), gate.Hold(), model.Write("b", ""), model.Bash("echo > c; touch d")))
		gate.Await(b)
		_, err := b.host.SetPermission(b.Context(), b.id, "read-only", false)
		b.must(err)
		gate.Release()
		b.equal(b.ends(), []string{cordis.EndCompleted})
		turn := b.Turns(b.id)[0]
		b.equal([]string{turn.Permission, turn.Tools[0].Permission, turn.Tools[1].Permission}, []string{"workspace-write", "workspace-write", "read-only"})
		b.equal(b.files(), []string{"a"})
	})
}

func TestACrashLosesWhatWasNotFlushed(t *testing.T) {
	inBubble(t, func(b bench) {
		b.must(b.prompt(model.Job("sleep 60; touch job"), model.Bash("sleep 60; touch command")))
		time.Sleep(time.Second)
		b.must(b.prompt(model.Say("parked")))
		_, err := b.host.SetPermission(b.Context(), b.id, "read-only", false)
		b.must(err)
		blank, err := b.host.Create(b.Context(), cordis.NewSession{})
		b.must(err)

		b.Crash()
		b.equal(errors.Is(b.prompt(), cordis.ErrUnreachable), true)
		b.Restart()
		_, err = b.host.Log(b.Context(), cordis.LogQuery{SessionID: blank.ID})
		b.equal(cordis.CodeOf(err), cordis.CodeSessionNotFound)
		log, err := b.host.Log(b.Context(), cordis.LogQuery{SessionID: b.id})
		b.must(err)
		last := log.Events[len(log.Events)-2:]
		b.equal([]string{last[0].Result.Code, last[1].End.Reason}, []string{"TOOL_OUTCOME_UNKNOWN", cordis.EndInterrupted})
		b.equal(b.ends(), []string{cordis.EndInterrupted})

		b.TypeOnPage(b, b.id, "go on")
		b.equal(b.ends(), []string{cordis.EndInterrupted, cordis.EndCompleted, cordis.EndCompleted})
		b.equal(b.Turns(b.id)[1].Permission, "workspace-write")
		b.equal(b.files(), []string(nil))
	})
}

func TestFaults(t *testing.T) {
	for name, c := range map[string]struct {
		fault fake.Fault
		err   error
		turns int
	}{
		"a lost call":  {fake.Fault{Lose: true}, cordis.ErrUnreachable, 0},
		"a lost reply": {fake.Fault{LoseReply: true}, cordis.ErrUnreachable, 1},
		"a refusal":    {fake.Fault{Refuse: os.ErrPermission}, os.ErrPermission, 0},
		"delays":       {fake.Fault{Delay: time.Minute, DelayReply: time.Hour}, nil, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(b bench) {
				b.Once("Prompt", c.fault)
				began := time.Now()
				b.equal(errors.Is(b.prompt(), c.err), true)
				b.equal(time.Since(began), c.fault.Delay+c.fault.DelayReply)
				b.must(b.prompt())
				b.equal(len(b.ends()), c.turns+1)
			})
		})
	}
}

func TestDroppedNoticesEndInAReset(t *testing.T) {
	inBubble(t, func(b bench) {
		var kinds []cordis.NoticeKind
		b.must(b.host.Watch(b.Context(), func(notices []cordis.Notice) {
			for _, notice := range notices {
				kinds = append(kinds, notice.Kind)
			}
		}))
		resume := b.DropNotices()
		b.must(b.prompt(model.Ask("Which?", "red")))
		b.ends()
		resume()
		b.host.Close()
		b.CancelOnPage(b.id)
		b.equal(b.ends(), []string{cordis.EndAborted})
		b.equal(kinds, []cordis.NoticeKind{"reset", "live", "reset", "live", "asked"})
	})
}

func TestAnEarlyCancelOnThePageLogsNoEnd(t *testing.T) {
	inBubble(t, func(b bench) {
		gate := b.Gate()
		b.must(b.prompt(gate.Hold(), model.Fail(400, "never sent")))
		b.CancelOnPage(gate.Await(b))
		b.ends()
		log, err := b.host.Log(b.Context(), cordis.LogQuery{SessionID: b.id})
		b.must(err)
		b.equal(log.Running || slices.ContainsFunc(log.Events, func(e cordis.Event) bool { return e.End != nil }), false)
	})
}

func TestStopEndsTheWholeTree(t *testing.T) {
	inBubble(t, func(b bench) {
		late := model.Bash("sleep 60; touch late")
		b.must(b.prompt(model.Job("sleep 60; touch job"), model.BackgroundSubagent(model.BackgroundSubagent(late)), model.Goal("more", 9), model.Subagent(late)))
		time.Sleep(time.Second)
		b.must(b.host.Stop(b.Context(), cordis.Stop{SessionID: b.id, LastTurn: 1}))
		b.equal(b.ends(), []string{cordis.EndAborted})
		work, err := b.host.Work(b.Context(), b.id)
		b.must(err)
		b.equal([]any{work.Running, len(work.Subagents), work.Goal.Open(), work.Jobs[0].Killed, len(b.files())}, []any{false, 0, false, true, 0})
	})
}
