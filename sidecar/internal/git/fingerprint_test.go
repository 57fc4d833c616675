package git

import "testing"

func TestFingerprintsAreEqualOnlyForEqualFiles(t *testing.T) {
	for name, c := range map[string]struct {
		inCheckout, inWorktree string
		equal                  bool
	}{
		"untouched":              {equal: true},
		"the same edits":         {"echo x >>a; rm sub/c; echo x >mod/m", "echo x >>a; rm sub/c; echo x >mod/m", true},
		"committed on one side":  {"echo x >new" + commit + "git pack-refs", "echo x >new", true},
		"touched and ignored":    {"touch a x.log", "", true},
		"another worktree":       {"git worktree add -q other", "", true},
		"an edit of equal size":  {"echo C >sub/c", "", false},
		"an edit hidden from it": {"git update-index --assume-unchanged a; echo x >>a", "", false},
		"a new file":             {"touch new", "", false},
		"a deleted file":         {"rm a", "", false},
		"a mode":                 {"chmod +x a", "", false},
		"a link":                 {"ln -s a link", "ln -s b link", false},
		"in a former submodule":  {"rm -rf mod/.git", "rm -rf mod/.git; echo x >mod/new", false},
		"in a submodule":         {"echo x >mod/m", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := workspace(t, smallRepo+addSubmodule+"echo mine >>b; echo mine >mine")
			worktrees := NewWorktrees(t.TempDir())
			w := makeOne(t, worktrees, dir, "")
			var prints []string
			for _, side := range [][2]string{{dir, c.inCheckout}, {w.Path, c.inWorktree}} {
				shell(t, side[0], side[1])
				sum, err := worktrees.Fingerprint(t.Context(), side[0], nil)
				check(t, err)
				prints = append(prints, sum)
			}
			same(t, "equal", prints[0] == prints[1], c.equal)
		})
	}
}
