package git

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestPendingWork(t *testing.T) {
	const branch = smallRepo + "git checkout -qb topic; echo new >sub/d; rm b" + commit + "git checkout -q main; echo later >e" + commit + "git checkout -q topic\n"
	const filtered = smallRepo + `git config filter.up.clean 'tr a-z A-Z'; echo '*.bin filter=up' >.gitattributes; echo abc >x.bin; touch -t 202001010000 x.bin` +
		commit + "git checkout -qb topic; echo new >sub/d" + commit
	for name, c := range map[string]struct{ script, base, since, want string }{
		"uncommitted work, and not the branch": {
			script: branch + "echo x >>a; echo s >staged; git add staged; mkdir -p u/v; echo u >'u/v/中 文'; echo log >x.log; touch -t 202001010000 sub/c",
			since:  "HEAD", want: "[{a modified} {staged added} {u/v/中 文 untracked}]",
		},
		"a clean branch, without what main gained since": {script: branch, since: "HEAD~", want: "[{b deleted} {sub/d added}]"},
		"a base, with uncommitted work": {
			script: branch + "echo u >u", base: "main", since: "HEAD~", want: "[{b deleted} {sub/d added} {u untracked}]",
		},
		"a base that counts commits": {script: branch, base: "HEAD~1", since: "HEAD~", want: "[{b deleted} {sub/d added}]"},
		"main's commits that are not pushed": {
			script: smallRepo + "git update-ref refs/remotes/origin/main HEAD; echo e >e" + commit, since: "HEAD~", want: "[{e added}]",
		},
		"a branch from a main that is not pushed": {
			script: smallRepo + "git update-ref refs/remotes/origin/main HEAD; echo e >e" + commit + "git checkout -qb topic; echo f >f" + commit,
			since:  "HEAD~", want: "[{f added}]",
		},
		"work in a submodule": {
			script: smallRepo + addSubmodule + "echo x >>mod/m; echo u >mod/u", since: "HEAD",
			want: "[{mod/m modified in a submodule} {mod/u untracked in a submodule}]",
		},
		"a filtered file that was touched": {
			script: filtered + "touch x.bin", since: "HEAD~", want: "[{sub/d added} {x.bin perhaps modified}]",
		},
		"a filtered file as new as the index": {script: filtered + "touch -r x.bin .git/index", since: "HEAD~", want: "[{sub/d added}]"},
		"a filtered file that has grown":      {script: filtered + "echo d >>x.bin", since: "HEAD", want: "[{x.bin modified}]"},
		"a filtered file that is staged":      {script: filtered + "echo xyz >x.bin; git add x.bin", since: "HEAD", want: "[{x.bin modified}]"},
		"a branch that a shallow clone cuts off": {
			script: branch + "git rev-parse HEAD main >.git/shallow", want: "fetch --unshallow",
		},
		"nothing":         {script: smallRepo, since: "HEAD", want: "[]"},
		"no commit yet":   {script: "git init -q; mkdir sub; echo a >a; git add a; echo b >b", want: "[{a added} {b untracked}]"},
		"an unknown base": {script: smallRepo, base: "--output=x", want: `base "--output=x" is no commit`},
		"a foreign base":  {script: smallRepo + "git checkout -q --orphan other; echo e >e" + commit, base: "main", want: "no commit in common"},
		"no repository":   {script: "mkdir sub", want: "not in a git repository"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := workspace(t, c.script)
			work, err := PendingWork(t.Context(), filepath.Join(dir, "sub"), c.base)
			if got := fmt.Sprint(work.Files, err); !strings.Contains(got, c.want) || err == nil && work.Root != dir {
				t.Errorf("%s in %s, want %s", got, work.Root, c.want)
			}
			if c.since != "" {
				same(t, "base", work.Base, strings.TrimSpace(shell(t, dir, "git rev-parse "+c.since)))
			}
		})
	}
}

func TestAnEditAsNewAsTheIndexIsPending(t *testing.T) {
	dir := workspace(t, smallRepo+`git config core.trustctime false
echo 1 >a; touch -t 202001010000 a`+commit+`
echo 2 >a; touch -t 202001010000 a .git/index`)
	pending, err := PendingWork(t.Context(), dir, "")
	check(t, err)
	same(t, "pending", pending.Files, []PendingFile{{"a", "modified"}})
}
