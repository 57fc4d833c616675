package landing_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fake"
	"dsh-mcp/sidecar/internal/run"
)

// overtake calls first, and holds its nth call to the Harness until second has got as far as it can.
// It reports whether there was such a call.
func (b bench) overtake(n int32, first, second func()) bool {
	var calls atomic.Int32
	var overtaking sync.WaitGroup
	remove := b.Harness.Intercept(func(fake.Call) *fake.Fault {
		if calls.Add(1) != n {
			return nil
		}
		overtaking.Go(second)
		// The bubble's clock moves only once everything is blocked.
		return &fake.Fault{Delay: time.Millisecond}
	})
	first()
	remove()
	time.Sleep(time.Second)
	overtaking.Wait()
	return calls.Load() >= n
}

// race has a run and a removal meet in a worktree. Either the run keeps the worktree, or no model is called.
func (b bench) race(n int32, continues, prunes, removalFirst bool) (met bool) {
	earlier, gate := b.inWorktree(), b.Harness.Gate()
	defer gate.Release()
	time.Sleep(time.Minute)
	request := b.Next(earlier, model.Write("new", "x"), gate.Hold())
	if !continues {
		request = b.Task(model.Write("new", "x"), gate.Hold())
		request.Cwd = earlier.Cwd
	}
	turns := len(b.Harness.Turns(""))
	var refusal error
	var record *run.Record
	var removal string
	first := func() {
		started, err := b.Admission.Start(b.T.Context(), request)
		record, refusal = started.Run, err
	}
	second := func() {
		if prunes {
			pruned, err := b.Landing.Prune(b.T.Context(), []string{earlier.SessionID}, false, false)
			removal = fmt.Sprint(pruned.Kept, err)
		} else {
			_, err := b.Landing.Discard(b.T.Context(), b.Caller, []string{earlier.SessionID})
			removal = fmt.Sprint(err)
		}
	}
	if removalFirst {
		first, second = second, first
	}
	if !b.overtake(n, first, second) {
		return false
	}
	if len(b.Harness.Turns("")) > turns {
		b.Must(refusal)
		if !strings.Contains(removal, "still working") && !strings.Contains(removal, "a run is starting") {
			b.T.Errorf("at call %d the run went ahead, and the removal said: %s", n, removal)
		}
		gate.Release()
		b.Ended(record, run.Completed)
		// The agent's write would have made the folder anew, but not the files that it was given.
		_, err := os.Stat(filepath.Join(earlier.Cwd, "a"))
		b.Must(err)
		return true
	}
	if !b.Landing.Git.Removed(earlier.Cwd) {
		b.T.Fatalf("at call %d, the run (%v) and the removal (%s) both gave way", n, refusal, removal)
	}
	if continues || !fault.Is(refusal, fault.Invalid) {
		b.WantError(refusal, fault.WrongState, "has been removed")
	} else {
		b.WantError(refusal, fault.Invalid, earlier.Cwd)
	}
	return true
}

func TestAWorktreeIsNeverRemovedUnderARunThatStartsMeanwhile(t *testing.T) {
	for name, c := range map[string]struct{ continues, prunes, removalFirst bool }{
		"a discard overtakes a continuation": {continues: true},
		"a continuation overtakes a discard": {continues: true, removalFirst: true},
		"a continuation overtakes a prune":   {continues: true, prunes: true, removalFirst: true},
		"a prune overtakes a new session":    {prunes: true},
		"a new session overtakes a discard":  {removalFirst: true},
	} {
		t.Run(name, func(t *testing.T) {
			inRepository(t, "", func(b bench) {
				n := int32(1)
				for b.race(n, c.continues, c.prunes, c.removalFirst) {
					n++
				}
				if n == 1 {
					t.Error("the two never met")
				}
			})
		})
	}
}
