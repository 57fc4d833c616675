//go:build unix

package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestSessionsAndSearch(t *testing.T) {
	t.Parallel()
	h := shared(t)
	session := expectJSON(t, h, 0, "run", "--client", "lister", model.Script(model.Say("the PELICAN has landed"))).Get("sessionId").Str
	expect(t, h, 0, "run", "--client", "lister", "another")

	rig.Contains(t, expect(t, h, 0, "sessions", session).Stdout, "SESSION", session, "idle", "lister")
	rig.Contains(t, expect(t, h, 0, "sessions", "--owner", "lister", "-n", "1").Stderr, "1 of 2; add --cursor 1")
	rig.Equal(t, expectJSON(t, h, 0, "sessions", "--client", "lister", "--mine", "--cursor", "1").Get("sessions.#.sessionId").Raw, `["`+session+`"]`)

	rig.Contains(t, expect(t, h, 0, "search", "pelican", "has").Stdout, session, "assistant: the PELICAN has landed")
	rig.Equal(t, expect(t, h, 0, "search", "--scope", "title", "pelican").Stdout, "")
	rig.Contains(t, expect(t, h, 0, "__complete", "wait", "").Stdout, "session-")
}

func TestSessionsWatch(t *testing.T) {
	t.Parallel()
	h := shared(t)
	watch := start(t, h.Command(t, "sessions", "--watch", "--json", "--owner", "watched"))
	shows := func(running string) {
		rig.Await(t, "a list with running "+running, func() bool {
			lines := strings.Split(watch.stdout.String(), "\n")
			return len(lines) > 1 && gjson.Get(lines[len(lines)-2], "sessions.#.running").Raw == running
		})
	}
	shows("[]")
	gate := h.Gate(t)
	expect(t, h, 0, "run", "-d", "--client", "watched", model.Script(gate.Hold()))
	shows("[true]")
	gate.Release()
	shows("[false]")
	rig.Must(t, watch.cmd.Process.Signal(os.Interrupt))
	watch.wantExit(t, 0)
}

func TestAWorktreesChangesApplyAndArePruned(t *testing.T) {
	t.Parallel()
	h, repo := shared(t), rig.TempDir(t)
	git := func(stdin string, args ...string) {
		cmd := h.Exec("git", append([]string{"-C", repo, "-c", "user.name=t", "-c", "user.email=t@example.invalid"}, args...)...)
		cmd.Stdin = strings.NewReader(stdin)
		expectOf(t, cmd, 0)
	}
	rig.WriteFile(t, filepath.Join(repo, "a.txt"), "one\r\n")
	git("", "init", "-q")
	git("", "add", ".")
	git("", "commit", "-qm", "start")

	// The diff and the list of files are many pages long, and the diff has bytes that a terminal would be spared.
	result := expectJSON(t, h, 0, "run", "-C", repo, "--worktree", model.Script(model.Bash(`printf 'two\033\r\n' >> a.txt; seq 40000 > long.txt; mkdir many; cd many; touch $(seq 600)`)))
	session, tree := result.Get("sessionId").Str, result.Get("worktree.path").Str
	rig.Equal(t, rig.ReadFile(t, filepath.Join(repo, "a.txt")), "one\r\n")
	files := expect(t, h, 0, "changes", session, "--files").Stdout
	rig.Contains(t, files, "modified a.txt\nadded    long.txt\n", "added    many/99\n")
	rig.Equal(t, strings.Count(files, "\n"), 602)
	diff := expect(t, h, 0, "changes", session).Stdout
	rig.Expect(t, expectJSON(t, h, 0, "changes", session), "diff", diff, "files.#", 602, "nextCursor", nil)
	git(diff, "apply")
	rig.Equal(t, rig.ReadFile(t, filepath.Join(repo, "a.txt")), "one\r\ntwo\x1b\r\n")
	rig.Equal(t, strings.Count(rig.ReadFile(t, filepath.Join(repo, "long.txt")), "\n"), 40000)

	rig.Contains(t, expect(t, h, 0, "worktree", "list").Stdout, tree, session, "uncommitted changes")
	rig.Contains(t, expect(t, h, 0, "worktree", "prune").Stdout, "kept    "+tree)
	rig.Contains(t, expect(t, h, 0, "worktree", "prune", "--force", session).Stdout, "removed "+tree)
	if _, err := os.Stat(tree); !os.IsNotExist(err) {
		t.Errorf("after a forced prune: %v", err)
	}
}

func TestClientTokens(t *testing.T) {
	t.Parallel()
	h, root := shared(t), rig.TempDir(t)
	create := h.Command(t, "token", "create", "reviewer", "--max-permission", "read-only", "--root", ".")
	create.Dir = root
	token, alone := strings.CutSuffix(expectOf(t, create, 0).Stdout, "\n")
	rig.Equal(t, alone && !strings.ContainsAny(token, " \n"), true)
	asReviewer := func(code int, args ...string) rig.Exit {
		cmd := h.Command(t, args...)
		cmd.Dir, cmd.Env = root, append(cmd.Env, "DSH_MCP_TOKEN="+token)
		return expectOf(t, cmd, code)
	}

	listed := expect(t, h, 0, "token", "list").Stdout
	rig.Contains(t, listed, "reviewer", "read-only", root)
	rig.Equal(t, strings.Contains(listed, token), false)
	asReviewer(0, "run", "look")
	rig.Equal(t, gjson.Get(asReviewer(0, "sessions", "--json").Stdout, "sessions.#.owner.name").Raw, `["reviewer"]`)
	rig.Contains(t, asReviewer(1, "run", "-p", "workspace-write", "x").Stderr, "read-only")
	rig.Contains(t, asReviewer(3, "token", "create", "wider").Stderr, "main token")

	expect(t, h, 0, "token", "revoke", "reviewer")
	rig.Contains(t, asReviewer(3, "sessions").Stderr, "revoked")
	rig.Contains(t, expect(t, h, 1, "token", "revoke", "reviewer").Stderr, "reviewer")
}

func TestVersionAndCompletion(t *testing.T) {
	t.Parallel()
	h := shared(t)
	rig.Equal(t, expect(t, h, 0, "version").Stdout, "dsh-mcp "+h.Endpoint(t).Get("version").Str+"\n")
	script := expect(t, h, 0, "completion", "bash").Stdout
	bash := h.Exec("bash")
	bash.Stdin = strings.NewReader(script + "\ncomplete -p dsh-mcp")
	rig.Contains(t, expectOf(t, bash, 0).Stdout, "dsh-mcp")
}
