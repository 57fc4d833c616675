//go:build unix

package landing_test

import (
	"path/filepath"
	"testing"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/engine/enginetest"
)

// cutPower empties every stored version that does not bear the mark of a flush.
func (b bench) cutPower() {
	b.Kill()
	b.shell(filepath.Join(b.Dir, "snapshots", "objects"), "for f in $(find . -type f -perm -200); do : >$f; done")
	b.Open()
}

func TestTheUsersEarlierTextOutlastsAPowerCutAfterAnApply(t *testing.T) {
	b := onTheFilesClock(t, ":")
	record := b.inWorktree(model.Bash("seq 0 9 >a"))
	b.Complete(b.Next(record, model.Bash("seq -1 9 >a")))
	b.user("echo mine >>a")
	b.apply(record)
	b.cutPower()
	b.undo(record)
	enginetest.Equal(b.Bench, b.user("cat a"), b.user("seq 9; echo mine"))
}

func TestAChangeOutlastsAPowerCutAfterItsOtherCopyHasGone(t *testing.T) {
	b := onTheFilesClock(t, ":")
	undone, discarded := b.Complete(b.Task(model.Write("one", "1"))), b.inWorktree(model.Write("two", "2"))
	b.undo(undone)
	_, err := b.Landing.Discard(t.Context(), b.Caller, []string{discarded.SessionID})
	b.Must(err)
	b.cutPower()
	b.apply(undone)
	b.apply(discarded)
	enginetest.Equal(b.Bench, b.user("cat one two"), "12")
}
