package landing

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/checkout"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/store"
)

// ledger moves runs' changes into a checkout and out again. It keeps what each move really wrote,
// which a merge makes differ from the run's change, so that the next one takes back exactly that.
type ledger struct {
	store     *store.Store
	objects   *git.Store
	checkouts *checkout.Checkouts
}

func newLedger(journals string, runs *store.Store, objects *git.Store) *ledger {
	l := &ledger{store: runs, objects: objects}
	l.checkouts = checkout.New(journals, objects, l.commit)
	return l
}

// part is one run's share of a session's change.
type part struct {
	runID   string
	changes []gittype.Change
	// Landing says where the change is, also for a run that has had no move.
	store.Landing
	// written is what brought the checkout to that state: the last move, or the run itself.
	written []gittype.Change
	// rest is what the last move left out because of conflicts.
	rest []gittype.Change
}

const listPrefix = "landing-"

// listNames differ from one move to the next, so that a move that fails leaves the last one's lists alone.
func listNames(landing *store.Landing) (written, rest string) {
	suffix := fmt.Sprint(landing.Moves%2, "-", landing.RunID)
	return listPrefix + "written" + suffix, listPrefix + "rest" + suffix
}

// locate tells each part where its change is. inPlace says where it started.
func (l *ledger) locate(ctx context.Context, parts []part, inPlace bool) error {
	ids := make([]string, len(parts))
	for i := range parts {
		ids[i] = parts[i].runID
	}
	landings, err := l.store.Landings(ctx, ids)
	for i := 0; i < len(parts) && err == nil; i++ {
		p := &parts[i]
		if landing, moved := landings[p.runID]; moved {
			p.Landing = landing
			written, rest := listNames(&landing)
			if p.written, err = l.objects.Load(written); err == nil && landing.Unfinished {
				p.rest, err = l.objects.Load(rest)
			}
		} else if p.Landing = (store.Landing{RunID: p.runID, Applied: inPlace}); inPlace {
			p.written, p.Permissions = p.changes, map[string]fs.FileMode{}
			for _, change := range p.changes {
				if change.Permissions != 0 && change.Before.Mode != gittype.Link {
					p.Permissions[change.Path] = change.Permissions
				}
			}
		}
	}
	return err
}

// move is an apply or an undo of some of a session's runs.
type move struct {
	// top is the checkout, and keep the session's own directory in it.
	top, keep string
	// parts are oldest first.
	parts   []part
	inPlace bool
	undo    bool
	// dryRun writes nothing; markers writes in spite of conflicts.
	dryRun, markers bool
	// refuse says why the caller may not write a path, or returns "".
	refuse func(path string) string
}

// moved is what a move did, or would do.
type moved struct {
	checkout.Plan
	// nothing means that the change was where it should be already.
	done, nothing bool
	// lost are the files from which some of what was applied earlier is gone, and stays so.
	lost []string
}

func (l *ledger) move(ctx context.Context, m move) (result moved, err error) {
	err = l.checkouts.Use(ctx, m.top, func(c *checkout.Checkout) (err error) {
		// Only now has a move that was cut off come to its end.
		if err := l.locate(ctx, m.parts, m.inPlace); err != nil {
			return err
		}
		parts, steps := m.choose(c)
		if result.lost, err = m.lost(ctx, c, parts); err != nil {
			return err
		}
		steps, result.Plan, err = m.merge(ctx, c, parts, steps)
		result.nothing = len(result.Files)+len(result.Conflicts) == 0
		if err != nil || len(parts) == 0 || m.dryRun || len(result.Conflicts) > 0 && (!m.markers || len(result.Files) == 0) {
			return err
		}
		// A change that needs no file written is still recorded as moved.
		err = l.write(ctx, c, m, parts, steps, result.Plan)
		result.done = err == nil && !result.nothing
		return err
	})
	return result, err
}

// choose returns the parts that are not yet where they should be, with the step that moves each.
// A part's written is then what has gone that way already.
func (m move) choose(c *checkout.Checkout) (parts []part, steps [][]gittype.Change) {
	reverted := !m.undo && revertedByHand(c, m.parts)
	undoTookSome := slices.ContainsFunc(m.parts, func(p part) bool { return !p.Applied && len(p.written) > 0 })
	for _, p := range m.parts {
		step, there := checkout.Inverse(p.written), m.undo && !p.Applied || !m.undo && p.Applied && !reverted
		switch {
		case len(p.changes) == 0, there && len(p.rest) == 0:
			continue
		case there:
			step = p.rest
		case m.undo:
			p.written = nil
		case reverted && p.Applied:
			step, p.written = p.changes, nil
		default:
			if p.written = checkout.Inverse(p.rest); p.Partial || p.At == 0 || !undoTookSome {
				// There is no undo to take back exactly.
				step = p.changes
			}
		}
		parts, steps = append(parts, p), append(steps, step)
	}
	if m.undo {
		slices.Reverse(parts)
		slices.Reverse(steps)
	}
	return parts, steps
}

// merge plans the steps, and returns those that it took. An undo takes only what an apply wrote, which
// leaves out what the checkout had already. So a worktree's change comes back whole, unless that clashes.
func (m move) merge(ctx context.Context, c *checkout.Checkout, parts []part, steps [][]gittype.Change) ([][]gittype.Change, checkout.Plan, error) {
	whole, undone := slices.Clone(steps), false
	for i, p := range parts {
		if !m.undo && !m.inPlace && !p.Applied && p.At != 0 && !p.Unfinished {
			whole[i], undone = p.changes, true
		}
	}
	if undone {
		if plan, err := c.Merge(ctx, whole, m.rules()); err != nil || len(plan.Conflicts) == 0 {
			return whole, plan, err
		}
		steps = slices.Clone(steps)
		for i := range steps {
			steps[i] = withUntouched(c, steps[i], whole[i])
		}
	}
	plan, err := c.Merge(ctx, steps, m.rules())
	return steps, plan, err
}

// withUntouched adds to a step the changes of other files, where those are as the run found them.
func withUntouched(c *checkout.Checkout, step, changes []gittype.Change) []gittype.Change {
	inStep := map[string]bool{}
	for _, change := range step {
		inStep[change.Path] = true
	}
	return slices.Concat(step, slices.DeleteFunc(slices.Clone(changes), func(change gittype.Change) bool {
		return inStep[change.Path] || !c.Holds(change.Path, change.Before)
	}))
}

// lost returns the files that an apply would change if it did not pass over the runs that are applied.
func (m move) lost(ctx context.Context, c *checkout.Checkout, chosen []part) (paths []string, err error) {
	var steps [][]gittype.Change
	for _, p := range m.parts {
		if !m.undo && p.Applied && !slices.ContainsFunc(chosen, func(other part) bool { return other.runID == p.runID }) {
			steps = append(steps, p.changes)
		}
	}
	plan, err := c.Merge(ctx, steps, m.rules())
	for _, change := range plan.Files {
		if !slices.ContainsFunc(plan.Conflicts, func(conflict checkout.Conflict) bool { return conflict.Path == change.Path }) {
			paths = append(paths, change.Path)
		}
	}
	return paths, err
}

// revertedByHand reports whether all that was applied is gone again, as after `git restore .`.
func revertedByHand(c *checkout.Checkout, parts []part) bool {
	var written, changes [][]gittype.Change
	for _, p := range parts {
		if p.Applied {
			written, changes = append(written, p.written), append(changes, p.changes)
		}
	}
	gone := func(net []gittype.Change) bool {
		return len(net) > 0 && !slices.ContainsFunc(net, func(change gittype.Change) bool { return !c.Holds(change.Path, change.Before) })
	}
	return gone(git.Combine(written...)) || gone(git.Combine(changes...))
}

func (m move) rules() checkout.Rules {
	label := "dsh"
	if m.undo {
		label = "undone"
	}
	return checkout.Rules{Label: label, Refuse: func(change gittype.Change) string {
		if m.undo && change.By == gittype.ByShared {
			return "somebody else edited it during the run, and would lose that too"
		}
		return m.refuse(change.Path)
	}}
}

func (l *ledger) write(ctx context.Context, c *checkout.Checkout, m move, parts []part, steps [][]gittype.Change, plan checkout.Plan) error {
	leftAlone := map[string]bool{}
	for _, conflict := range plan.Conflicts {
		leftAlone[conflict.Path] = !conflict.Marked
	}
	job := checkout.Job{Files: plan.Files, Keep: []string{m.keep}, Permissions: permissionsOfMoved(c, plan.Files)}
	landings := make([]store.Landing, len(parts))
	needed := slices.Clone(plan.Steps)
	for i, p := range parts {
		needed = append(needed, p.changes)
		maps.Copy(job.Permissions, p.Permissions)
		rest := slices.DeleteFunc(slices.Clone(steps[i]), func(change gittype.Change) bool { return !leftAlone[change.Path] })
		landings[i] = store.Landing{
			RunID: p.runID, Applied: !m.undo, At: clock.NowMs(), Moves: p.Moves + 1,
			Partial: m.undo && p.Partial || !m.undo && len(rest) > 0, Unfinished: len(rest) > 0, Permissions: map[string]fs.FileMode{},
		}
		if p.Unfinished {
			maps.Copy(landings[i].Permissions, p.Permissions)
		}
		for _, change := range plan.Steps[i] {
			if !change.After.Exists() {
				if perm, ok := c.PermissionsOf(change.Path); ok {
					landings[i].Permissions[change.Path] = perm
				}
			}
		}
		writtenName, restName := listNames(&landings[i])
		err := l.objects.Save(writtenName, git.Combine(p.written, plan.Steps[i]))
		if len(rest) > 0 {
			err = errors.Join(err, l.objects.Save(restName, rest))
		}
		if err != nil {
			return err
		}
	}
	var err error
	if job.Note, err = json.Marshal(landings); err != nil {
		return err
	}
	return c.Write(ctx, job, needed...)
}

// permissionsOfMoved gives each file that only gets a new name the permissions that it has now.
func permissionsOfMoved(c *checkout.Checkout, files []gittype.Change) map[string]fs.FileMode {
	gone, moved := map[gittype.Version]string{}, map[string]fs.FileMode{}
	for _, change := range files {
		// One empty file says nothing of another.
		if !change.After.Exists() && change.Before.Size > 0 {
			gone[change.Before] = change.Path
		}
	}
	for _, change := range files {
		if from, found := gone[change.After]; found && !change.Before.Exists() {
			if perm, ok := c.PermissionsOf(from); ok {
				moved[change.Path] = perm
			}
		}
	}
	return moved
}

// commit is what makes a move count.
func (l *ledger) commit(ctx context.Context, note []byte) error {
	var landings []store.Landing
	if err := json.Unmarshal(note, &landings); err != nil {
		return err
	}
	return l.store.WriteDurably(ctx, func(t *store.Tx) (err error) {
		for _, landing := range landings {
			err = errors.Join(err, t.PutLanding(landing))
		}
		return err
	})
}

// sweep lets go of what was kept for runs that have been pruned.
func (l *ledger) sweep(ctx context.Context) error {
	names, err := l.objects.Lists()
	for _, name := range names {
		if rest, ours := strings.CutPrefix(name, listPrefix); ours {
			_, runID, _ := strings.Cut(rest, "-")
			if _, lookup := l.store.Run(ctx, runID); fault.Is(lookup, fault.NotFound) {
				err = errors.Join(err, l.objects.Drop(name))
			}
		}
	}
	return err
}
