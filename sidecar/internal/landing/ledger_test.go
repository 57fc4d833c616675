package landing

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/store"
)

// desk is a checkout, and one session's runs. A file's text is written as words, such as "a b c",
// which stand for lines that are far enough apart to merge; "" is no file.
type desk struct {
	*testing.T
	*ledger
	move
}

const gap = "\n.\n.\n.\n"

func newDesk(t *testing.T, inPlace bool) *desk {
	runs, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "runs.db"))
	d := &desk{t, newLedger(t.TempDir(), runs, git.NewStore(t.TempDir())), move{top: t.TempDir(), inPlace: inPlace, refuse: func(string) string { return "" }}}
	d.check(err)
	t.Cleanup(func() { d.check(runs.Close()) })
	return d
}

func (d *desk) check(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *desk) save(name, words string) {
	if words == "" {
		d.check(os.Remove(filepath.Join(d.top, name)))
	} else {
		d.check(os.WriteFile(filepath.Join(d.top, name), []byte(strings.ReplaceAll(words, " ", gap)), 0o600))
	}
}

func (d *desk) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(d.top, name))
	return strings.ReplaceAll(string(text), gap, " ")
}

func (d *desk) holds(name, want string) {
	d.Helper()
	if got := d.read(name); got != want {
		d.Errorf("%s holds %q, want %q", name, got, want)
	}
}

// ran adds a run, given a name, a text before and a text after for each file.
func (d *desk) ran(triples ...string) {
	version := func(words string) (kept gittype.Version) {
		if text := strings.ReplaceAll(words, " ", gap); words != "" {
			var err error
			kept, err = d.objects.Put(gittype.Regular, int64(len(text)), strings.NewReader(text))
			d.check(err)
		}
		return kept
	}
	p := part{runID: fmt.Sprint("run-", len(d.parts))}
	for file := range slices.Chunk(triples, 3) {
		p.changes = append(p.changes, gittype.Change{Path: file[0], Before: version(file[1]), After: version(file[2])})
		if d.inPlace {
			d.save(file[0], file[2])
		}
	}
	d.parts = append(d.parts, p)
	d.check(d.store.Write(d.Context(), func(t *store.Tx) error { return t.PutRun(&run.Record{ID: p.runID, Outcome: &run.Outcome{}}) }))
}

// do makes a move such as "undo 1 markers", and holds it to an ending: done, nothing, conflict or told.
func (d *desk) do(command, want string) {
	d.Helper()
	m, words := d.move, strings.Fields(command)
	m.parts = slices.Clone(m.parts)
	m.undo, m.dryRun, m.markers = words[0] == "undo", slices.Contains(words, "dry"), slices.Contains(words, "markers")
	if i := slices.IndexFunc(m.parts, func(p part) bool { return slices.Contains(words, strings.TrimPrefix(p.runID, "run-")) }); i >= 0 {
		m.parts = m.parts[i : i+1]
	}
	result, err := d.ledger.move(d.Context(), m)
	d.check(err)
	got := "told"
	switch {
	case result.done:
		got = "done"
	case result.nothing:
		got = "nothing"
	case len(result.Conflicts) > 0:
		got = "conflict"
	}
	if got != want {
		d.Fatalf("%s: %s %v, want %s", command, got, result.Conflicts, want)
	}
}

func TestApplyTakesOnlyWhatIsNew(t *testing.T) {
	d := newDesk(t, false)
	d.save("f", "a b c")
	d.ran("f", "a b c", "A b c", "new", "", "x")
	d.do("undo", "nothing")
	d.do("apply dry", "told")
	d.holds("f", "a b c")
	d.do("apply", "done")
	d.do("apply", "nothing")
	d.save("f", "mine b c")
	d.save("new", "")
	d.ran("f", "A b c", "A b C")
	d.do("apply", "done")
	d.holds("f", "mine b C")
	d.holds("new", "")
}

func TestUndoLeavesWhatTheUserHadWrittenToo(t *testing.T) {
	d := newDesk(t, false)
	d.save("f", "A b c")
	d.save("same", "x")
	d.ran("f", "a b c", "A b C", "same", "", "x")
	d.do("apply", "done")
	d.save("f", "A later C")
	d.do("undo", "done")
	d.holds("f", "A later c")
	d.holds("same", "x")
	d.do("undo", "nothing")
}

func TestOneRunOfSeveralIsUndoneInPlaceAndPutBack(t *testing.T) {
	d := newDesk(t, true)
	d.ran("f", "a b c", "A b c", "g", "1", "2")
	d.ran("f", "A mine c", "A mine C")
	d.do("apply", "nothing")
	d.save("g", "1") // taken back by hand, which apply must respect
	d.do("undo 0", "done")
	d.holds("f", "a mine C")
	d.do("undo", "done")
	d.holds("f", "a mine c")
	d.do("apply", "done")
	d.holds("f", "A mine C")
	d.holds("g", "1")
}

func TestAChangeThatWasThrownAwayByHandIsAppliedAgain(t *testing.T) {
	d := newDesk(t, false)
	d.save("f", "a b")
	d.ran("f", "a b", "A b")
	d.do("apply", "done")
	d.save("f", "a b")
	d.ran("f", "A b", "A B")
	d.do("apply", "done")
	d.holds("f", "A B")
	d.save("f", "a b")
	d.do("undo", "nothing")
	d.do("apply", "done")
	d.holds("f", "A B")
}

func TestWhatUndoTookAndWhatItFoundGoneComeBackPastAnEditThatClashes(t *testing.T) {
	d := newDesk(t, false)
	d.save("f", "A b")
	d.save("g", "1")
	d.ran("f", "a b", "A B", "g", "1", "2")
	d.do("apply", "done")
	d.save("f", "mine B")
	d.save("g", "1")
	d.do("undo", "done")
	d.do("apply", "done")
	d.holds("f", "mine B")
	d.holds("g", "2")
}

func TestAConflictWritesNothingUnlessMarkersAreWanted(t *testing.T) {
	d := newDesk(t, false)
	d.save("f", "mine\n")
	d.save("edited", "mine")
	d.ran("f", "a\n", "A\n", "new", "", "x", "edited", "old", "")
	d.do("apply", "conflict")
	d.do("apply markers dry", "conflict")
	d.holds("new", "")
	d.do("apply markers", "done")
	d.holds("f", "<<<<<<< yours\nmine\n=======\nA\n>>>>>>> dsh\n")
	d.holds("edited", "mine")
	d.do("undo", "done")
	d.holds("f", "mine\n")
	// What was left out gets its turn once the way is clear.
	d.save("f", "a\n")
	d.save("edited", "old")
	d.do("apply", "done")
	d.holds("f", "A\n")
	d.holds("edited", "")
}

func TestWhatMarkersLeftOutIsStillToBeMoved(t *testing.T) {
	d := newDesk(t, false)
	d.save("edited", "mine")
	d.ran("new", "", "x", "edited", "old", "")
	d.do("apply markers", "done")
	d.do("apply markers", "conflict")
	d.save("edited", "old")
	d.do("apply", "done")
	d.holds("edited", "")
	d.do("apply", "nothing")

	d.save("new", "mine")
	d.do("undo markers", "done")
	d.holds("edited", "old")
	d.do("undo", "conflict")
	d.do("apply", "done")
	d.do("undo markers", "done")
	d.save("new", "x")
	d.do("undo", "done")
	d.holds("new", "")
	d.do("undo", "nothing")
	d.do("apply", "done")
	d.holds("new", "x")
	d.holds("edited", "")
}

func TestUndoSparesAFileThatTheUserEditedDuringTheRun(t *testing.T) {
	d := newDesk(t, true)
	d.ran("f", "a b", "A mine", "g", "1", "2")
	d.parts[0].changes[0].By = gittype.ByShared
	d.do("undo", "conflict")
	d.do("undo markers", "done")
	d.holds("f", "A mine")
	d.holds("g", "1")
}

func TestAPrivateFileComesBackPrivate(t *testing.T) {
	d := newDesk(t, false)
	d.save("key", "x")
	d.ran("key", "x", "")
	d.do("apply", "done")
	d.do("undo", "done")
	info, err := os.Stat(filepath.Join(d.top, "key"))
	if d.check(err); info.Mode() != 0o600 {
		t.Errorf("its mode is %v", info.Mode())
	}
}

// Few different lines make diffs ambiguous, so that merging back would often give another text.
func TestUndoAndApplyTakeEachOtherBackByteForByte(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	edit := func(text string) string {
		lines := strings.SplitAfter(text, "\n")
		at := random.IntN(len(lines))
		return strings.Join(slices.Replace(lines, at, min(at+random.IntN(2), len(lines)), fmt.Sprintln(random.IntN(3))), "")
	}
	for range 12 {
		d, base := newDesk(t, false), strings.Repeat("0\n1\n", 8)
		first := edit(base) + "x\n"
		d.ran("f", base, first)
		d.ran("f", first, edit(first))
		d.save("f", edit(edit(base)))
		before := d.read("f")
		d.do("apply markers", "done")
		after := d.read("f")
		d.do("undo", "done")
		d.holds("f", before)
		d.do("apply", "done")
		d.holds("f", after)
	}
}

func TestWhatWasKeptGoesWithItsRun(t *testing.T) {
	d := newDesk(t, false)
	d.ran("f", "", "x")
	d.ran("g", "", "x")
	d.do("apply", "done")
	d.check(errors.Join(d.store.Write(t.Context(), func(t *store.Tx) error { return t.DeleteRun("run-0") }), d.sweep(t.Context())))
	lists, listsErr := d.objects.Lists()
	landings, err := d.store.Landings(t.Context(), []string{"run-0", "run-1"})
	if d.check(errors.Join(listsErr, err)); !slices.Equal(lists, []string{"landing-written1-run-1"}) || len(landings) != 1 {
		t.Errorf("left: %v, %v", lists, landings)
	}
}
