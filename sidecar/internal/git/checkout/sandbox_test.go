package checkout

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/gittype"

	"github.com/google/go-cmp/cmp"
)

// tree maps paths to contents. "->" starts a link's target, and "#!" an executable. A path that
// ends in a slash is an empty directory.
type tree map[string]string

func (files tree) with(more tree) tree {
	joined := tree{}
	maps.Copy(joined, files)
	maps.Copy(joined, more)
	return joined
}

// lines turns "a b" into two lines that are far enough apart to merge.
func lines(words string) string { return strings.ReplaceAll(words, " ", "\n.\n.\n") + "\n" }

type sandbox struct {
	*testing.T
	*Checkouts
	top     string
	commits []string
	// commitErr fails the commits.
	commitErr error
}

func newSandbox(t *testing.T, files tree) *sandbox {
	s := &sandbox{T: t, top: t.TempDir()}
	s.Checkouts = New(t.TempDir(), git.NewStore(t.TempDir()), func(_ context.Context, note []byte) error {
		if s.commitErr == nil {
			s.commits = append(s.commits, string(note))
		}
		return s.commitErr
	})
	s.save(files)
	return s
}

func (s *sandbox) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *sandbox) same(what string, got, want any) {
	s.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// save writes files as the user would.
func (s *sandbox) save(files tree) {
	s.Helper()
	for name, content := range files {
		full := s.top + "/" + name
		s.check(os.MkdirAll(filepath.Dir(full), 0o755))
		if target, ok := strings.CutPrefix(content, "->"); ok {
			s.check(os.Symlink(target, full))
		} else if text, ok := strings.CutPrefix(content, "#!"); ok {
			s.check(os.WriteFile(full, []byte(text), 0o755))
		} else if !strings.HasSuffix(name, "/") {
			s.check(os.WriteFile(full, []byte(content), 0o644))
		}
	}
}

func (s *sandbox) files() tree {
	s.Helper()
	found := tree{}
	s.check(filepath.WalkDir(s.top, func(full string, entry fs.DirEntry, err error) error {
		s.check(err)
		name := strings.TrimPrefix(full, s.top+"/")
		info, err := entry.Info()
		s.check(err)
		if target, err := os.Readlink(full); err == nil {
			found[name] = "->" + target
		} else if content, err := os.ReadFile(full); err == nil {
			found[name] = map[bool]string{true: "#!"}[info.Mode()&0o100 != 0] + string(content)
		} else if inner, _ := os.ReadDir(full); len(inner) == 0 && full != s.top {
			found[name+"/"] = ""
		}
		return nil
	}))
	return found
}

// step returns the changes that lead from one tree to another.
func (s *sandbox) step(before, after tree) []gittype.Change {
	s.Helper()
	version := func(files tree, name string) gittype.Version {
		content, ok := files[name]
		if !ok {
			return gittype.Version{}
		}
		mode := gittype.Regular
		if target, ok := strings.CutPrefix(content, "->"); ok {
			mode, content = gittype.Link, target
		} else if text, ok := strings.CutPrefix(content, "#!"); ok {
			mode, content = gittype.Executable, text
		}
		kept, err := s.objects.Put(mode, int64(len(content)), strings.NewReader(content))
		s.check(err)
		return kept
	}
	var changes []gittype.Change
	for _, name := range slices.Sorted(maps.Keys(before.with(after))) {
		changes = append(changes, gittype.Change{Path: name, Before: version(before, name), After: version(after, name)})
	}
	return git.Combine(changes)
}

// bring merges steps, and writes the result whatever conflicts there are.
func (s *sandbox) bring(steps ...[]gittype.Change) (plan Plan, err error) {
	err = s.Use(s.Context(), s.top, func(c *Checkout) (err error) {
		if plan, err = c.Merge(s.Context(), steps, Rules{Label: "run"}); err != nil {
			return err
		}
		return c.Write(s.Context(), Job{Files: plan.Files, Note: []byte("note")})
	})
	return plan, err
}

// leftOver lists the journals and pins that remain.
func (s *sandbox) leftOver() []string {
	journals, err := filepath.Glob(filepath.Join(s.dir, "*.*"))
	s.check(err)
	pins, err := s.objects.Lists()
	s.check(err)
	return append(journals, pins...)
}
