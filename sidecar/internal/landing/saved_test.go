//go:build unix

package landing_test

import (
	"fmt"
	"testing"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/engine/enginetest"
)

func TestPruneSparesAnEditByHandThatARunBuiltOn(t *testing.T) {
	for name, byHand := range map[string]string{"edited": "echo mine >>a", "staged": "echo mine >>a; git add a", "after a run": "echo mine >>b"} {
		t.Run(name, func(t *testing.T) {
			b := onTheFilesClock(t, "seq 9 >b")
			record := b.inWorktree(model.Read("b"), model.Edit("b", "5", "five"))
			b.user("cd " + record.Worktree.Path + "; " + byHand)
			b.Complete(b.Next(record, model.Read("a"), model.Edit("a", "1", "one"), model.Read("b"), model.Edit("b", "1", "one")))
			enginetest.Equal(b.Bench, b.apply(record).Done, true)
			b.Contains(b.prune(false), "removed []", "unsaved work in "+byHand[len(byHand)-1:]+";")
			b.user("cd " + record.Worktree.Path + "; cp a b " + b.Cwd)
			b.Contains(b.prune(false), "removed ["+record.Worktree.Path+"]")
		})
	}
}

func TestPruneSparesAnEarlierRunThatWasNotApplied(t *testing.T) {
	b := onTheFilesClock(t, ":")
	first := b.inWorktree(model.Bash("echo 10 >>a"))
	only := b.about(first)
	only.RunID = b.Complete(b.Next(first, model.Bash("seq 0 10 >a"))).ID
	_, err := b.Landing.Apply(t.Context(), only)
	b.Must(err)
	b.Contains(b.prune(false), "removed []", "unsaved work in a;")
}

func TestPruneCallsSavedWhatWasMergedWithEditsInTheCheckout(t *testing.T) {
	b := onTheFilesClock(t, "seq 9 >b; seq 9 >clean; touch -t 202001010000 clean; git add clean")
	record := b.inWorktree(model.Bash("echo 10 >>a"))
	b.Complete(b.Next(record, model.Bash("echo 11 | tee -a a b clean")))
	b.user("seq 0 9 | tee a b clean")
	enginetest.Equal(b.Bench, len(b.apply(record).Files), 3)
	b.Contains(b.prune(false), "removed ["+record.Worktree.Path+"]")
}

func TestAFileWhoseEarlierTextOnlyTheCheckoutHasIsApplied(t *testing.T) {
	b := onTheFilesClock(t, `git config core.autocrlf input; printf 'a\r\nb\n' | tee mixed edited; touch -t 202001010000 mixed edited
		git init -q mod; echo m >mod/m; touch -t 202001010000 mod/m; git -C mod add m; git -C mod commit -qm m; git add -A; git commit -qm more`)
	record := b.inWorktree(model.Bash("echo c | tee -a mixed edited; rm -rf mod"))
	b.user(`printf 'A\r\nB\n' >edited`)
	request := b.about(record)
	request.Markers = true
	result, err := b.Landing.Apply(t.Context(), request)
	b.Must(err)
	enginetest.Equal(b.Bench, fmt.Sprint(result.Files), "[{mixed modified} {mod/m deleted}]")
	enginetest.Equal(b.Bench, b.user("cat mixed edited"), "a\r\nb\nc\nA\r\nB\n")
	b.undo(record)
	enginetest.Equal(b.Bench, b.user("cat mixed mod/m"), "a\r\nb\nm\n")
}
