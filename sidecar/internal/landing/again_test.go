//go:build unix

package landing_test

import (
	"strings"
	"testing"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/engine/enginetest"
)

func TestAnAttemptThatWasTriedOnTopOfAnotherIsAppliedWholeLater(t *testing.T) {
	b := onTheFilesClock(t, ":")
	small := b.inWorktree(model.Bash("seq 0 9 >a; echo x >new"))
	large := b.inWorktree(model.Bash("seq 0 10 >a; echo x >new"))
	b.apply(small)
	b.apply(large)
	b.undo(small)
	b.undo(large)
	b.status("")
	b.apply(large)
	b.status(" M a\n?? new\n")
	enginetest.Equal(b.Bench, b.user("cat a"), b.user("seq 0 10"))
}

func TestAnAttemptIsAppliedAgainOnceItsTwinIsUndone(t *testing.T) {
	b := onTheFilesClock(t, ":")
	first, twin := b.inWorktree(model.Write("new", "x")), b.inWorktree(model.Write("new", "x"))
	b.apply(first)
	b.apply(twin)
	b.undo(first)
	enginetest.Equal(b.Bench, b.apply(twin).Done, true)
	b.status("?? new\n")
}

func TestApplyNamesWhatTheCheckoutHasLostOfAChange(t *testing.T) {
	b := onTheFilesClock(t, ":")
	record := b.inWorktree(model.Bash("seq 0 9 >a; echo x >new"))
	b.apply(record)
	b.user("echo mine >>a")
	enginetest.Equal(b.Bench, len(b.apply(record).Warnings), 0)
	// This leaves the new file.
	b.user("git restore .")
	b.Contains(strings.Join(b.apply(record).Warnings, " "), "no longer has the change in a.", "Undo and apply")
	b.undo(record)
	enginetest.Equal(b.Bench, len(b.apply(record).Warnings), 0)
	b.status(" M a\n?? new\n")
}

func TestACallThatFindsNothingToWriteDoesNotSayThatItDid(t *testing.T) {
	b := onTheFilesClock(t, ":")
	record := b.inWorktree(model.Write("new", "x"))
	b.user("printf x >new")
	applied := b.apply(record)
	enginetest.Equal(b.Bench, [2]bool{applied.Done, applied.Nothing}, [2]bool{false, true})
	b.Contains(b.prune(false), "removed ["+record.Worktree.Path+"]")
	undone := b.undo(record)
	enginetest.Equal(b.Bench, [2]bool{undone.Done, undone.Nothing}, [2]bool{false, true})
	b.status("?? new\n")
}
