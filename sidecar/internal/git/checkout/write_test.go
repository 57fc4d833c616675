package checkout

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"dsh-mcp/sidecar/internal/fault"
)

var (
	oldFiles = tree{"first": lines("a b c"), "last": lines("a b c"), "dir/gone": "1", "file": "1", "tree/leaf": "1", "link": "->first"}
	newFiles = tree{"first": lines("A b c"), "last": lines("A b c"), "empty/new/deep": "2", "file/inner": "2", "tree": "2", "link": "->last"}
)

// start is what the user has before the write.
func start() tree { return oldFiles.with(tree{"empty/": ""}) }

// killedAt runs work until its nth pause, and reports whether it got that far. As after a kill,
// nothing but deferred calls runs from there on.
func (s *sandbox) killedAt(n int, work func()) (killed bool) {
	s.pause = func() {
		if n--; n < 0 {
			killed = true
			runtime.Goexit()
		}
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	<-done
	s.pause = func() {}
	return killed
}

// eachKill calls then after a write that is killed, at each of its steps in turn.
func eachKill(t *testing.T, then func(s *sandbox, at int)) {
	t.Parallel()
	for at := 0; ; at++ {
		s := newSandbox(t, start())
		step := s.step(oldFiles, newFiles)
		if !s.killedAt(at, func() { _, _ = s.bring(step) }) {
			s.same("steps were tried", at > 20, true)
			return
		}
		then(s, at)
		s.same(fmt.Sprint("left over at step ", at), len(s.leftOver()), 0)
	}
}

// outcome returns the files as they must be, going by whether the write was committed.
func (s *sandbox) outcome() tree {
	if len(s.commits) > 0 {
		return newFiles
	}
	return start()
}

func TestAKilledWriteIsAllOrNothing(t *testing.T) {
	eachKill(t, func(s *sandbox, at int) {
		// The recovery is killed too, ever later.
		for again := 0; s.killedAt(again, func() { s.check(s.Recover(t.Context())) }); {
			again++
		}
		s.same(fmt.Sprint("files at step ", at), s.files(), s.outcome())
	})
}

func TestAKilledWriteSurvivesGitClean(t *testing.T) {
	eachKill(t, func(s *sandbox, at int) {
		staging, _ := filepath.Glob(filepath.Join(s.top, ".dsh-mcp-*"))
		for _, dir := range staging {
			s.check(os.RemoveAll(dir))
		}
		s.check(s.Recover(t.Context()))
		// A file that was between its two moves is gone, and comes back beside its place.
		got := tree{}
		for name, content := range s.files() {
			name, _, _ = strings.Cut(name, ".before-")
			got[name] = content
		}
		s.same(fmt.Sprint("files at step ", at), got, s.outcome())
	})
}

func TestAKilledWriteThatTheUserBeganToRevertIsTakenBack(t *testing.T) {
	eachKill(t, func(s *sandbox, at int) {
		s.save(tree{"first": oldFiles["first"]})
		whole := s.files()["tree"] != ""
		if s.check(s.Recover(t.Context())); !whole {
			s.same(fmt.Sprint("files at step ", at), s.files(), start())
		}
	})
}

// appendTo adds a line to those of the user's files that are there, and returns them.
func (s *sandbox) appendTo(names ...string) (edited []string) {
	for _, name := range names {
		if content, err := os.ReadFile(filepath.Join(s.top, name)); err == nil {
			s.save(tree{name: string(content) + "mine\n"})
			edited = append(edited, name)
		}
	}
	return edited
}

func (s *sandbox) outcomeWith(edited []string) tree {
	want := s.outcome().with(nil)
	for _, name := range edited {
		want[name] += "mine\n"
	}
	return want
}

func TestEditsAfterAKillSurviveTheRecovery(t *testing.T) {
	for _, names := range [][]string{{"first"}, {"last"}, {"first", "last"}} {
		t.Run(strings.Join(names, " and "), func(t *testing.T) {
			eachKill(t, func(s *sandbox, at int) {
				edited := s.appendTo(names...)
				s.check(s.Recover(t.Context()))
				s.same(fmt.Sprint("files at step ", at), s.files(), s.outcomeWith(edited))
			})
		})
	}
}

func TestWhatCannotBeMergedAfterAKillIsKeptBesideTheUsersFile(t *testing.T) {
	eachKill(t, func(s *sandbox, at int) {
		mine := tree{"first": lines("mine b c"), "last": lines("mine b c")}
		s.save(mine)
		s.check(s.Recover(t.Context()))
		got := s.files()
		for name, content := range got {
			if original, _, beside := strings.Cut(name, ".before-"); beside && content == oldFiles[original] {
				delete(got, name)
			}
		}
		s.same(fmt.Sprint("files at step ", at), got, s.outcome().with(mine))
	})
}

func TestEditsDuringAWriteSurvive(t *testing.T) {
	t.Parallel()
	refusals := 0
	for at, reached := 0, true; reached; at++ {
		s := newSandbox(t, start())
		var edited []string
		steps := 0
		s.pause = func() {
			if steps++; steps == at+1 {
				edited = s.appendTo("first", "last")
			}
		}
		_, err := s.bring(s.step(oldFiles, newFiles))
		if reached = steps > at; err != nil {
			refusals++
			s.same("the error", fault.Is(err, fault.InProgress) && strings.Contains(err.Error(), "changed while"), true)
		}
		s.same("committed", len(s.commits) > 0, err == nil)
		s.same(fmt.Sprint("files at step ", at), s.files(), s.outcomeWith(edited))
	}
	if refusals == 0 {
		t.Error("no write was refused")
	}
}

func TestALinkThatAppearsAfterTheMergeIsNotWrittenThrough(t *testing.T) {
	s := newSandbox(t, tree{".git/config": "c"})
	s.pause = func() { _ = os.Symlink(".git", filepath.Join(s.top, "d")) }
	_, err := s.bring(s.step(nil, tree{"a": "1", "d/hook": "#!"}))
	s.same("refused", fault.Is(err, fault.InProgress), true)
	s.same("files", s.files(), tree{".git/config": "c", "d": "->.git"})
}

func TestAWriteThatCannotBeRecordedIsTakenBack(t *testing.T) {
	s := newSandbox(t, start())
	s.commitErr = errors.New("the disk is full")
	_, err := s.bring(s.step(oldFiles, newFiles))
	s.same("the error", errors.Is(err, s.commitErr), true)
	s.same("files", s.files(), start())
	s.same("left over", len(s.leftOver()), 0)
}
