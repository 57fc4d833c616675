package checkout

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/sidecar/internal/git/gittype"
)

func conflictsOf(plan Plan) string {
	var all []string
	for _, conflict := range plan.Conflicts {
		all = append(all, conflict.Path+": "+conflict.Reason)
	}
	return strings.Join(all, "; ")
}

func TestMergeAndItsInverse(t *testing.T) {
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	abc, long := tree{"f": lines("a b c")}, "1 2 3 4 5 6 7 8 9 "
	for name, c := range map[string]struct {
		base, ours, theirs, want tree
		conflicts                string
	}{
		"nothing in the way": {
			tree{"a": "1", "d/e/gone": "1"}, tree{"a": "1", "d/e/gone": "1", "mine": "m"},
			tree{"a": "#!2", "n/e/w": "", "l": "->/etc", "\xff": "x"}, tree{"a": "#!2", "n/e/w": "", "l": "->/etc", "\xff": "x", "mine": "m"}, "",
		},
		"other lines":           {abc, tree{"f": lines("A b c")}, tree{"f": lines("a b C")}, tree{"f": lines("A b C")}, ""},
		"the user had half":     {abc, tree{"f": lines("A b c")}, tree{"f": lines("A b C")}, tree{"f": lines("A b C")}, ""},
		"the user had all":      {abc, tree{"f": "x"}, tree{"f": "x"}, tree{"f": "x"}, ""},
		"other line ends":       {abc, tree{"f": crlf(lines("A b c"))}, tree{"f": lines("a b C")}, tree{"f": crlf(lines("A b C"))}, ""},
		"mode and content":      {tree{"f": "\x001"}, tree{"f": "#!\x001"}, tree{"f": "\x002"}, tree{"f": "#!\x002"}, ""},
		"content and mode":      {tree{"f": "\x001"}, tree{"f": "\x002"}, tree{"f": "#!\x001"}, tree{"f": "#!\x002"}, ""},
		"file to directory":     {tree{"f": "1"}, tree{"f": "1"}, tree{"f/g/h": "2"}, tree{"f/g/h": "2"}, ""},
		"link to directory":     {tree{"f": "->d"}, tree{"f": "->d", "d/g": "m"}, tree{"f/g": "2"}, tree{"f/g": "2", "d/g": "m"}, ""},
		"a rename of an edited": {tree{"f": lines(long + "a b")}, tree{"f": lines(long + "A b")}, tree{"g": lines(long + "a B")}, tree{"g": lines(long + "A B")}, ""},

		"the same line": {
			tree{"f": "1\n"}, tree{"f": "2\n"}, tree{"f": "3\n", "g": "g"}, tree{"f": "<<<<<<< yours\n2\n=======\n3\n>>>>>>> run\n", "g": "g"},
			"f: both sides changed the same lines",
		},
		"both added":     {nil, tree{"f": "2\n"}, tree{"f": "3\n"}, tree{"f": "<<<<<<< yours\n2\n=======\n3\n>>>>>>> run\n"}, "f: both sides changed the same lines"},
		"binary":         {tree{"f": "\x001"}, tree{"f": "\x002"}, tree{"f": "\x003"}, nil, "f: both sides changed it, and it is binary or over 64 MiB"},
		"edited, gone":   {abc, tree{"f": "2"}, nil, nil, "f: it was edited in the checkout, and the change deletes it"},
		"gone, edited":   {abc, tree{}, tree{"f": "2"}, nil, "f: it is not in the checkout, and the change edits it"},
		"now a link":     {abc, tree{"f": "->g", "g": lines("a b c")}, tree{"f": "2"}, nil, "f: both sides changed it, and it cannot be merged by lines"},
		"through a link": {tree{"d/old": "1"}, tree{"d": "->e", "e/old": "1"}, tree{"d/new": "2"}, nil, "d/new: d is a link, and nothing is written through one; d/old: d is a link, and nothing is written through one"},
		"its own link":   {nil, tree{"e/x": ""}, tree{"d": "->e", "d/new": "2"}, tree{"e/x": "", "d": "->e"}, "d/new: d is a file, not a directory"},
		"under a file":   {nil, abc, tree{"f/g": "2"}, nil, "f/g: f is a file, not a directory"},
		"a full dir":     {tree{"d/a": "1"}, tree{"d/a": "1", "d/mine": "m"}, tree{"d": "2"}, tree{"d/mine": "m"}, "d: d/mine is in its way"},
		"a bare repository": {
			nil, tree{"r/HEAD": "", "r/objects/x": "", "r/refs/x": ""}, tree{"r/hooks/update": "#!"}, nil, "r/hooks/update: r is a git directory",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t, c.ours)
			plan, err := s.bring(s.step(c.base, c.theirs))
			s.check(err)
			if c.want == nil {
				c.want = c.ours
			}
			s.same("files", s.files(), c.want)
			s.same("conflicts", conflictsOf(plan), c.conflicts)
			plan, err = s.bring(Inverse(plan.Steps[0]))
			s.check(err)
			s.same("files after the inverse", s.files(), c.ours)
			s.same("its conflicts", conflictsOf(plan), "")
			s.same("left over", len(s.leftOver()), 0)
		})
	}
}

func TestNoPathLeadsOutOrIntoGit(t *testing.T) {
	for _, name := range []string{"../x", "/tmp/x", "d/../../x", "./x", ".git/config", "d/.GIT/hooks/x", "d/.git", "GIT~1/x", ".git. /x", ".g\u200cit/x", `d\.git\x`, ".git::$INDEX_ALLOCATION/x"} {
		s := newSandbox(t, nil)
		plan, err := s.bring(s.step(nil, tree{name: "x"}))
		s.check(err)
		s.same("conflicts", conflictsOf(plan), name+": it is outside the checkout, or in a git directory")
		s.same("files", s.files(), tree{})
	}
}

func TestStepsAreMergedInOrderAndTakenBackOneByOne(t *testing.T) {
	s := newSandbox(t, tree{"f": lines("a b c D"), "g": lines("mine b")})
	first := tree{"f": lines("A b c d"), "g": lines("clash b"), "scratch": "x"}
	// Between the steps somebody changed b, which is the change of neither.
	plan, err := s.bring(s.step(tree{"f": lines("a b c d"), "g": lines("a b")}, first),
		s.step(first.with(tree{"f": lines("A B c d")}), tree{"f": lines("A B C d"), "g": lines("a B")}))
	s.check(err)
	s.same("conflicts", conflictsOf(plan), "")
	s.same("files", s.files(), tree{"f": lines("A b C D"), "g": lines("mine B")})
	_, err = s.bring(Inverse(plan.Steps[0]))
	s.check(err)
	s.same("without the first", s.files(), tree{"f": lines("a b C D"), "g": lines("mine B")})
}

func TestContentThatWasNotKeptIsAConflict(t *testing.T) {
	s := newSandbox(t, tree{"f": "1", "g": "1"})
	step := s.step(tree{"f": "1", "g": "0"}, tree{"f": "2", "g": "2"})
	step[0].After.Lost, step[1].Before.Lost = true, true
	plan, err := s.bring(step)
	s.check(err)
	s.same("conflicts", conflictsOf(plan), "f: the content that it should get was not kept; g: both sides changed it, and it cannot be merged by lines")
	s.same("files", plan.Files, []gittype.Change(nil))
}

func TestAFileKeepsItsPermissionsAndOtherLinksToItTheirContent(t *testing.T) {
	s := newSandbox(t, tree{"f": "1"})
	name := filepath.Join(s.top, "f")
	s.check(os.Chmod(name, 0o640))
	s.check(os.Link(name, name+"2"))
	_, err := s.bring(s.step(tree{"f": "1"}, tree{"f": "#!2"}))
	s.check(err)
	info, err := os.Stat(name)
	s.check(err)
	s.same("permissions", info.Mode(), os.FileMode(0o750))
	s.same("files", s.files(), tree{"f": "#!2", "f2": "1"})
}
