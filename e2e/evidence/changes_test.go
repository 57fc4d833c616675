//go:build unix

package evidence_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// copyOf returns a copy of dir's files, without its repository.
func copyOf(t *testing.T, dir string) string {
	t.Helper()
	to := rig.TempDir(t)
	shell(t, dir, "cp -a . "+to+"; rm -rf "+to+"/.git")
	return to
}

// filesOf describes each file in dir by its name, content and whether it can be run.
func filesOf(t *testing.T, dir string) string {
	t.Helper()
	return shell(t, dir, `find . -name .git -prune -o ! -name '*.log' \( -type f -exec cksum {} + , -type f -perm -u+x -print , -type l -print \) | sort`)
}

// applies checks that git apply turns the files in before into those in after.
func applies(t *testing.T, diff, before, after string) {
	t.Helper()
	apply := exec.Command("git", "apply")
	apply.Dir, apply.Env, apply.Stdin = before, gitEnv, strings.NewReader(diff)
	succeed(t, apply)
	same(t, "the files after git apply", filesOf(t, before), filesOf(t, after))
}

func changesOf(t *testing.T, client rig.Client, run rig.JSON) rig.Result {
	t.Helper()
	return client.Call(t, "dsh_get_changes", about(run))
}

func TestTheDiffHasWhatTheRunDidAndNothingFromBefore(t *testing.T) {
	t.Parallel()
	h, dir := shared(t), repository(t)
	shell(t, dir, `echo stashed >>b.txt; git stash -q; echo staged >staged.txt; git add staged.txt
		echo mine >>a.txt; echo mine >untracked.txt; printf 'one\r\ntwo' >crlf.txt`)
	gitState := func() string { return shell(t, dir, "find .git -type f -exec cksum {} + | sort") }
	before, stateBefore := copyOf(t, dir), gitState()

	run := runIn(t, h.MCP(t), filepath.Join(dir, "sub"), model.Write("新 file.txt", "长\n"), model.Bash("mv c.txt d.txt"))
	wide := task(rig.Object{"sessionId": sessionOf(run), "permissionPreset": "danger-full-access"},
		model.Bash(`cd ..; echo agent >>a.txt; chmod +x b.txt; printf '\r\nthree' >>crlf.txt; touch empty build.log
			printf '\0\1\2' >blob; printf 'caf\351\n' >latin1.txt; ln -s a.txt link`))
	h.MCP(t).Call(t, "dsh_continue_session", wide)

	changes := changesOf(t, h.MCP(t), run)
	rig.Expect(t, changes, "source", "git", "root", dir, "note", nil, "nextCursor", nil, "overlapsWith", nil,
		"files.#.path", append(words("a.txt b.txt blob crlf.txt empty latin1.txt link sub/d.txt"), "sub/新 file.txt"),
		"files.#.status", words("modified modified added modified added added added renamed added"),
		"files.7.from", "sub/c.txt", "files.#.by", words("command command command command command command command command tool"))
	diff := changes.Get("diff").Str
	rig.Contains(t, diff, "+agent", "+长")
	rig.Lacks(t, diff, "+mine", "staged", "caf")
	applies(t, diff, before, dir)
	same(t, "the git directory", gitState(), stateBefore)
}

func TestWhatTheUserDoesDuringBetweenAndAfterRunsIsLeftOut(t *testing.T) {
	t.Parallel()
	h, dir := shared(t), repository(t)
	client, gate := h.MCP(t), h.Gate(t)
	shell(t, dir, "echo secret >old.log")
	call := client.Go(t, "dsh_run_prompt", task(rig.Object{"cwd": dir}, model.Write("new.log", "x"), gate.Hold(),
		model.Bash("echo 1 >one.txt; : >.gitignore; git add -A; git -c user.name=A -c user.email=a@example.invalid commit -qm one")))
	gate.Await(t)
	// Files are stamped by a clock that may lag by some milliseconds.
	shell(t, dir, "echo mine >>sub/c.txt; sleep 0.05")
	gate.Release()
	run := call.Wait(t)
	shell(t, dir, "echo mine >>a.txt")
	second := client.Call(t, "dsh_continue_session", task(about(run), model.Bash("echo 2 >two.txt")))
	rig.Expect(t, second, "digest.filesChanged", words("two.txt"))
	shell(t, dir, "echo mine >>b.txt; echo mine >>two.txt")
	changes := changesOf(t, client, run)
	rig.Expect(t, changes, "files.#.path", words(".gitignore new.log one.txt two.txt"), "files.#.by", words("command tool command command"))
	rig.Lacks(t, changes.Get("diff").Str, "mine", "secret")
}

func TestALongDiffIsPaged(t *testing.T) {
	t.Parallel()
	h, dir := shared(t), repository(t)
	client, before := h.MCP(t), copyOf(t, dir)
	run := runIn(t, client, dir, model.Bash(`touch $(seq -f f%g 600); seq 9000 >long.txt; yes 长 | head -n 20000 | tr -d '\n' >line.txt`))
	var diff strings.Builder
	var cursor string
	files := map[string]bool{}
	for arguments := about(run); ; {
		page := client.Call(t, "dsh_get_changes", arguments)
		if size := len(page.Get("@ugly").Raw); size > 24_000 {
			t.Errorf("a page has %d bytes", size)
		}
		diff.WriteString(page.Get("diff").Str)
		for _, path := range page.Get("files.#.path").Array() {
			files[path.Str] = true
		}
		if !page.Get("nextCursor").Exists() {
			rig.Expect(t, page, "fileCount", len(files), "fileCount", 602, "diffBytes", diff.Len())
			break
		}
		cursor = page.Get("nextCursor").Str
		arguments["cursor"] = cursor
	}
	applies(t, diff.String(), before, dir)
	same(t, "dsh-mcp changes", succeed(t, h.Command(t, "changes", sessionOf(run))), diff.String())
	if listed := strings.Count(succeed(t, h.Command(t, "changes", "--files", sessionOf(run))), "\n"); listed != len(files) {
		t.Errorf("dsh-mcp changes --files listed %d", listed)
	}

	other := runIn(t, client, repository(t), model.Bash("touch x"))
	for session, wrong := range map[string]string{sessionOf(run): "2", sessionOf(other): cursor} {
		rig.Contains(t, client.Refused(t, "dsh_get_changes", rig.Object{"sessionId": session, "cursor": wrong}), "start again")
	}
}

func TestOverlappingRunsAreSaidToOverlap(t *testing.T) {
	t.Parallel()
	h, dir := shared(t), repository(t)
	client, gate := h.MCP(t), h.Gate(t)
	slow := client.Go(t, "dsh_run_prompt", task(rig.Object{"cwd": dir}, model.Bash("touch slow"), gate.Hold()))
	slowID := gate.Await(t)
	running := client.Call(t, "dsh_get_changes", rig.Object{"sessionId": slowID})
	rig.Expect(t, running, "running", true, "files.#.path", words("slow"), "overlapsWith", nil)

	quick := runIn(t, client, filepath.Join(dir, "sub"), model.Bash("touch quick"))
	gate.Release()
	ended := slow.Wait(t)
	rig.Expect(t, ended, "digest.overlapped", true)
	changes := changesOf(t, client, ended)
	rig.Expect(t, changes, "overlapsWith", []string{sessionOf(quick)}, "files.#.path", words("slow"))
	rig.Contains(t, changes.Get("note").Str, "overlapped", "worktree: true")
	rig.Expect(t, changesOf(t, client, runIn(t, client, dir, model.Bash("touch alone"))), "overlapsWith", nil)
}

func TestAQueuedRunIsNotCreditedWithTheOneBefore(t *testing.T) {
	t.Parallel()
	h := shared(t)
	client, first, second := h.MCP(t), h.Gate(t), h.Gate(t)
	run := startIn(t, client, rig.Object{"cwd": repository(t)}, first.Hold(), model.Bash("touch one"))
	first.Await(t)
	queued := client.Call(t, "dsh_continue_session", task(rig.Object{"sessionId": run["sessionId"], "wait": false}, second.Hold(), model.Bash("touch two")))
	first.Release()
	rig.Expect(t, client.Call(t, "dsh_wait_session", run), "digest.filesChanged", words("one"))
	second.Release()
	run["runId"] = queued.Get("runId").Str
	rig.Expect(t, client.Call(t, "dsh_wait_session", run), "digest.filesChanged", words("two"))
}

func TestWithoutGitTheFileToolsTell(t *testing.T) {
	t.Parallel()
	client, dir := shared(t).MCP(t), rig.TempDir(t)
	shell(t, dir, `seq 30 >edited.txt; seq 5 >replaced.txt; printf 'one\r\ntwo\r\n' >crlf.txt`)
	before := copyOf(t, dir)
	run := runIn(t, client, dir,
		model.Read("edited.txt"), model.Edit("edited.txt", "17\n", "seventeen\n"), model.Edit(dir+"/edited.txt", "29\n", ""),
		model.Read("replaced.txt"), model.Write("replaced.txt", "other\n"),
		model.Read("crlf.txt"), model.Edit("crlf.txt", "two", "2"),
		model.Edit("missing.txt", "a", "b"),
		model.Subagent(model.Write("deep/新 file.txt", "no newline")),
		model.Bash("touch unseen.log"))
	changes := changesOf(t, client, run)
	rig.Expect(t, changes, "source", "fileTools", "root", dir, "files.#.path", []string{"crlf.txt", "deep/新 file.txt", "edited.txt", "replaced.txt"})
	rig.Contains(t, changes.Get("note").Str, "not in a git repository", "shell commands changed is missing", "line ends", "replaced.txt")
	applies(t, changes.Get("diff").Str, before, dir)
}

func TestASlowSnapshotIsGivenUp(t *testing.T) {
	t.Parallel()
	client, dir := shared(t).MCP(t), repository(t)
	// Git waits for ever to read this.
	shell(t, dir, "mkfifo sub/.gitignore")
	run := runIn(t, client, filepath.Join(dir, "sub"), model.Write("made.txt", "x\n"))
	rig.Expect(t, run, "status", "completed", "digest.filesFrom", "fileTools", "digest.filesChanged", words("sub/made.txt"))
	changes := changesOf(t, client, run)
	rig.Contains(t, changes.Get("note").Str, "would have taken over 3s")
	rig.Expect(t, changes, "root", dir)
	rig.Contains(t, changes.Get("diff").Str, "+++ b/sub/made.txt\n")
}

func TestWhatNoSnapshotsEncloseIsNamed(t *testing.T) {
	t.Parallel()
	h, dir := shared(t), repository(t)
	client, page := h.MCP(t), h.Page(t)
	under := func(session rig.Object, preset string, steps ...model.Step) rig.Result {
		arguments := task(session, steps...)
		arguments["permissionPreset"] = preset
		return client.Call(t, "dsh_continue_session", arguments)
	}
	allow := func(run rig.Result) {
		client.Call(t, "dsh_answer_request", rig.Object{"requestId": run.Get("pending.approvals.0.requestId").Str, "decision": "allow"})
		client.Call(t, "dsh_wait_session", rig.Object{"sessionId": sessionOf(run), "runId": run.Get("runId").Str})
	}
	id := page.NewSession(t, dir)
	session := rig.Object{"sessionId": id}
	page.Prompt(t, id, model.Script(model.Write("from-page.txt", "x")))
	page.AwaitTurn(t, id, 1)
	allow(under(session, "read-only", model.Call("write", rig.Object{
		"file_path": "approved.txt", "content": "x", "sandbox_permissions": "workspace-write", "justification": "to test",
	})))
	under(session, "read-only", model.Bash("ls"))
	run := under(session, "workspace-write", model.Write("plain.txt", "x"), model.Bash("ls"))
	changes := changesOf(t, client, run)
	rig.Expect(t, changes, "source", "git", "files.#.path", words("approved.txt from-page.txt plain.txt"), "note", nil)

	allow(under(session, "read-only", model.Escalate("touch by-shell", "to test")))
	rig.Contains(t, changesOf(t, client, run).Get("note").Str, "by approval in a read-only run")
}

func TestChangesSaysWhereItsDiffApplies(t *testing.T) {
	t.Parallel()
	h, dir := shared(t), repository(t)
	run := runIn(t, h.MCP(t), dir, model.Write("top.txt", "x"))
	remarkIn := func(cwd string) string {
		cmd := h.Command(t, "changes", sessionOf(run))
		cmd.Dir = cwd
		return rig.Finish(t, cmd).Stderr
	}
	same(t, "the remark at the top", remarkIn(dir), "")
	rig.Contains(t, remarkIn(filepath.Join(dir, "sub")), "at the repository's top, "+dir+".")
}

func TestAReadOnlyRunTakesNoSnapshot(t *testing.T) {
	h, dir := shared(t), repository(t)
	shell(t, dir, "pwd >dirty.txt")
	blob := strings.TrimSpace(shell(t, dir, "git hash-object dirty.txt"))
	stored := func() bool {
		found, _ := filepath.Glob(filepath.Join(h.StateDir(), "snapshots", "objects", blob[:2], blob[2:]))
		return found != nil
	}
	run := h.MCP(t).Call(t, "dsh_run_prompt", task(rig.Object{"cwd": dir, "permissionPreset": "read-only"}, model.Bash("touch denied")))
	changes := changesOf(t, h.MCP(t), run)
	rig.Expect(t, changes, "files", []any{}, "diff", "")
	rig.Contains(t, changes.Get("note").Str, "read-only")
	if stored() {
		t.Error("a read-only run stored the user's file")
	}
	if runIn(t, h.MCP(t), dir); !stored() {
		t.Error("a snapshot would not have been noticed")
	}
}

func TestNothingThatTheAgentConfiguresIsRun(t *testing.T) {
	t.Parallel()
	client, dir := shared(t).MCP(t), repository(t)
	run := runIn(t, client, dir, model.Bash(`set -e; g=$PWD/.git; mkdir -p $g/fired $g/hooks
		printf '#!/bin/sh\ntouch %s/fired/${0##*/}; exit 1\n' $g >$g/trap; chmod +x $g/trap
		for hook in post-checkout post-index-change reference-transaction; do cp $g/trap $g/hooks/$hook; done
		for key in core.fsmonitor filter.f.clean filter.f.smudge diff.d.command; do cp $g/trap $g/$key; git config $key $g/$key; done
		echo '* filter=f diff=d' >.gitattributes; cp .gitattributes $g/info/attributes; echo changed >>a.txt`))
	rig.Expect(t, run, "digest.commands.0.exitCode", 0, "digest.filesChanged", words(".gitattributes a.txt"))
	rig.Expect(t, changesOf(t, client, run), "files.#.reason", words("filtered filtered"))
	tree := client.Call(t, "dsh_run_prompt", task(rig.Object{"cwd": dir, "worktree": true}, model.Write("new.txt", "x")))
	rig.Expect(t, changesOf(t, client, tree), "source", "git", "files.#.path", words("new.txt"))
	client.At("/mcp/admin").Call(t, "worktree_list", nil)
	same(t, "what we ran", shell(t, dir, "ls .git/fired"), "")

	shell(t, dir, "git diff || true; git add a.txt || true; git checkout -qb plain || true")
	rig.Contains(t, shell(t, dir, "ls .git/fired"), "core.fsmonitor", "filter.f.clean", "diff.d.command", "reference-transaction")
}
