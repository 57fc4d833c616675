package soak

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dsh-mcp/internal/model"
)

// checkout is a caller's own repository, with what its user has saved there. The user writes at the
// top of the shared file, and agents at its end.
type checkout struct {
	dir string
	// top and end are the shared file's lines on each side of those that nobody changes.
	top, end string
	notes    string
	// discarded are the sessions whose worktrees should be gone.
	discarded []string
}

const (
	sharedFile = "shared.txt"
	notesFile  = "notes.txt"
	middle     = "1\n2\n3\n4\n5\n6\n7\n8\n"
)

func (c *caller) git(args ...string) string {
	cmd := exec.Command("git", append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.com"}, args...)...)
	cmd.Dir, cmd.Env = c.checkout.dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
	output, err := cmd.CombinedOutput()
	if err != nil {
		c.giveUp(NoByteLost, "git %v: %v: %s", args, err, output)
	}
	return string(output)
}

func (c *caller) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(c.checkout.dir, name)) // One that is absent reads as empty.
	return string(text)
}

// save is the user at work, who commits only once.
func (c *caller) save() {
	repo, isNew := &c.checkout, c.checkout.dir == ""
	if isNew {
		repo.dir = filepath.Join(c.soak.site.Workspace, c.name)
	}
	line := fmt.Sprintln("saved", c.random.Int())
	repo.top, repo.notes = line+repo.top, repo.notes+line
	for name, text := range map[string]string{sharedFile: repo.top + middle + repo.end, notesFile: repo.notes} {
		if err := errors.Join(os.MkdirAll(repo.dir, 0o700), os.WriteFile(filepath.Join(repo.dir, name), []byte(text), 0o600)); err != nil {
			c.giveUp(NoByteLost, "%v", err)
		}
	}
	if isNew {
		c.git("init", "--quiet")
		c.git("add", sharedFile)
		c.git("commit", "--quiet", "--message", "Begin")
	}
}

// holds reports whether the checkout has a prompt's change, and gives up if it has only a part.
func (c *caller) holds(p *prompt) bool {
	repo := &c.checkout
	before, found := strings.CutSuffix(c.read(sharedFile), p.key+"\n")
	if before != repo.top+middle+strings.TrimSuffix(repo.end, p.key+"\n") || c.read(notesFile) != repo.notes {
		c.giveUp(NoByteLost, "after %s the user's files are %q and %q", p.key, c.read(sharedFile), c.read(notesFile))
	}
	if first, fix := c.read(p.key+"-first") != "", c.read(p.key+"-fix") != ""; first != found || fix != found {
		c.giveUp(WholeOrAbsent, "of %s there is the line: %t, the first file: %t, the fix: %t", p.key, found, first, fix)
	}
	return found
}

// move applies a session's change, or undoes it. After each try that is cut off, it looks at what that left.
func (c *caller) move(p *prompt, sessionID string, apply bool) {
	tool := map[bool]string{true: "dsh_apply_changes", false: "dsh_undo_changes"}[apply]
	for deadline := time.Now().Add(Patience); ; time.Sleep(retryPause) {
		response, again := c.try(toolCall(tool, object{"sessionId": sessionID}))
		if again && time.Now().Before(deadline) {
			// The next sidecar has finished the write, or taken it back, by the time that it answers this.
			c.call(tool, object{"sessionId": sessionID, "dryRun": true})
			c.holds(p)
			continue
		}
		if response.Get("result.isError").Bool() || c.holds(p) != apply {
			c.giveUp(WholeOrAbsent, "%s did not move %s: %s", tool, p.key, response.Raw)
		}
		break
	}
	if c.checkout.end = strings.TrimSuffix(c.checkout.end, p.key+"\n"); apply {
		c.checkout.end += p.key + "\n"
	}
	c.soak.count(tool + " calls")
}

// land has a change made in a worktree, or in two, and mended until it passes. The user works meanwhile.
func (c *caller) land() {
	// It costs many runs of git, so it is told less often than the other stories.
	if c.onRelay() || c.toss() {
		c.ask()
		return
	}
	c.save()
	p := c.promptAfter(nil)
	c.script(p, aChange, model.Write(p.key+"-first", p.key), model.Bash("echo "+p.key+" >>"+sharedFile), model.Sleep(c.moment()),
		model.Say("ready"), model.NextTurn(), model.Write(p.key+"-fix", p.key))
	p.permission, p.resting, p.followUps, p.closed = workspaceWrite, workspaceWrite, 1, true
	p.arguments = object{"cwd": c.checkout.dir, "worktree": true, "verify": "sleep 0.2; test -e " + p.key + "-fix"}
	var best string
	var sessionIDs []string
	several := c.random.IntN(3) == 0
	// An end that was told while the disk was full may have to be reached again.
	for again := true; again; {
		if several {
			best, sessionIDs = c.attempt(p)
		} else {
			best, sessionIDs = c.once(p)
		}
		again = c.awaitRoom()
	}
	if c.holds(p) {
		c.giveUp(WholeOrAbsent, "%s is in the checkout unasked", p.key)
	}
	if c.save(); best != "" {
		c.move(p, best, true)
		if c.save(); c.toss() {
			c.move(p, best, false)
		}
	}
	c.call("dsh_discard_worktrees", object{"sessionIds": sessionIDs})
	c.checkout.discarded = append(c.checkout.discarded, sessionIDs...)
}

// once runs a prompt, and returns what attempt does.
func (c *caller) once(p *prompt) (best string, sessionIDs []string) {
	if p.acknowledged {
		c.hear(p, c.send(p))
		c.finish(p)
	} else {
		c.run(p)
	}
	if p.told.state == completed {
		best = p.told.sessionID
	}
	return best, []string{p.told.sessionID}
}

// attempt runs a prompt twice over, and returns the session that is best, if one is, and both.
func (c *caller) attempt(p *prompt) (best string, sessionIDs []string) {
	p.kind, p.copies, p.followUps, p.wait = attempts, 2, 2, true
	_, arguments := c.tools.start(p, "")
	arguments["attempts"] = p.copies
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); time.Sleep(retryPause) {
		result, lost := c.call("dsh_run_attempts", arguments, "PROMPT_LOST")
		if lost || result.Get("status").Str == "timedOut" {
			continue
		}
		for _, id := range result.Get("attempts.#.sessionId").Array() {
			sessionIDs = append(sessionIDs, id.Str)
		}
		p.acknowledged, p.toldAt = true, time.Now().UnixMilli()
		p.told = view{state: failed, problem: result.Raw}
		if best = result.Get("best").Str; best != "" {
			p.told.state = completed
		}
		c.soak.count("runs with " + attempts)
		return best, sessionIDs
	}
	c.giveUp(TrueEnd, "the attempts of %s never ended", p.key)
	return "", nil
}

// countWorktrees is for a caller who has discarded every worktree that it was told of. Only one in
// which a turn has run may stay, since its session leads to it.
func (c *caller) countWorktrees() {
	if c.checkout.dir == "" {
		return
	}
	for deadline := time.Now().Add(Patience); ; time.Sleep(10 * time.Second) {
		listed, used := c.git("branch", "--list", "--format=%(refname:lstrip=3)", "dsh/*"), 0
		for name := range strings.FieldsSeq(listed) {
			found, _ := c.call("dsh_list_sessions", object{"query": name, "view": "full"})
			if found.Get("sessions.#(blank==false)").Exists() && !slices.Contains(c.checkout.discarded, found.Get("sessions.0.sessionId").Str) {
				used++
			}
		}
		if len(strings.Fields(listed)) == used && strings.Count(c.git("worktree", "list"), "\n") == 1+used {
			return
		}
		if time.Now().After(deadline) {
			c.giveUp(NothingHeld, "a worktree or its branch is left: %s", listed)
		}
	}
}
