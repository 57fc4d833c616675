package checkout

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git/gittype"
)

// Recover ends the writes that a crash cut off. Each is taken back, unless it was whole, or the
// user has since edited what it wrote and the rest of it can still be written.
func (c *Checkouts) Recover(ctx context.Context) error {
	if _, err := os.Stat(c.dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return c.locked(ctx, func() error { return c.recover(ctx, "") })
}

// recover looks at the journals of the checkout top or, for "", of all.
func (c *Checkouts) recover(ctx context.Context, top string) error {
	entries, err := os.ReadDir(c.dir)
	// Taking one write back may have begun another.
	for _, entry := range slices.Backward(entries) {
		suffix := filepath.Ext(entry.Name())
		if suffix != idleSuffix && suffix != writingSuffix {
			if strings.HasPrefix(entry.Name(), "git-") || suffix == ".tmp" {
				_ = os.RemoveAll(filepath.Join(c.dir, entry.Name())) // scratch
			}
			continue
		}
		j := &journal{Checkout: &Checkout{Checkouts: c}}
		data, failure := os.ReadFile(filepath.Join(c.dir, entry.Name()))
		if failure == nil {
			failure = gob.NewDecoder(bytes.NewReader(data)).Decode(&j.entry)
		}
		if top != "" && j.Top != top {
			continue
		}
		if failure == nil {
			failure = j.resume(context.WithoutCancel(ctx), suffix == writingSuffix)
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("ending a write to %s that was cut off; its old files are in %s: %w", j.Top, j.staging(), failure))
		}
	}
	return err
}

func (j *journal) resume(ctx context.Context, writing bool) error {
	if _, err := os.Stat(j.Top); errors.Is(err, fs.ErrNotExist) {
		return j.forget()
	}
	return j.open(j.Top, func(c *Checkout) error {
		if j.Checkout = c; writing && !j.finishes(ctx) {
			if err := j.rollBack(ctx); err != nil {
				return err
			}
		}
		return j.clear()
	})
}

// finishes completes the write if that is the better way to end it, and possible.
func (j *journal) finishes(ctx context.Context) bool {
	done, err := j.survey()
	if err != nil || len(done) > 0 && done[len(done)-1] != len(done)-1 {
		return false
	}
	if len(done) < len(j.Files) {
		builtOn := slices.ContainsFunc(done, func(i int) bool { return !j.Holds(j.Files[i].Path, j.Files[i].After) })
		reverted := slices.ContainsFunc(done, func(i int) bool { return j.Holds(j.Files[i].Path, j.Files[i].Before) })
		if !builtOn || reverted || !j.has(j.staging()) {
			return false
		}
	}
	return j.finish(ctx, len(done)) == nil
}

// survey completes or reverses a move that was cut off, and lists the files that were exchanged.
func (j *journal) survey() (done []int, err error) {
	for i, change := range j.Files {
		staged, retired := j.staged(i), j.retired(i)
		switch {
		case j.sameFile(staged, change.Path):
			err = j.root.Remove(staged)
		case j.sameFile(retired, change.Path):
			err = j.root.Remove(retired)
		case j.has(staged) && j.has(retired) && !j.has(change.Path) && j.obstacle(change.Path) == "":
			err = j.place(retired, change.Path)
		}
		if err != nil {
			return nil, err
		}
		exchanged := j.has(retired) || !change.Before.Exists() && !j.has(staged)
		if !j.has(j.staging()) { // as after `git clean`
			exchanged = !j.Holds(change.Path, change.Before)
		}
		if exchanged {
			done = append(done, i)
		}
	}
	return done, nil
}

// rollBack puts the old files back, with whatever the user has written to the new ones.
func (j *journal) rollBack(ctx context.Context) error {
	done, err := j.survey()
	if err != nil {
		return err
	}
	var edited []gittype.Change
	for _, i := range slices.Backward(done) {
		back := Inverse(j.Files[i : i+1])[0]
		restored, err := j.restore(i, back)
		if err == nil && !restored && j.has(j.retired(i)) {
			back.After, err = j.objects.Capture(j.root, j.retired(i)) // it may have been saved just before it was moved
		}
		if err != nil {
			return err
		}
		if !restored {
			edited = append(edited, back)
		}
	}
	j.flushMoves()
	return j.mergeBack(ctx, edited)
}

// restore reverses an exchange, which needs no room on the disk, unless the user has touched the path.
func (j *journal) restore(i int, back gittype.Change) (bool, error) {
	staged, retired := j.staged(i), j.retired(i)
	if !j.has(j.staging()) || j.has(staged) || j.obstacle(back.Path) != "" || !j.Holds(back.Path, back.Before) {
		return false, nil
	}
	if err := j.exchange(gittype.Change{Path: back.Path, Before: back.Before}, "", staged); err != nil {
		return false, err
	}
	if !j.Holds(staged, back.Before) { // the user saved it at the last moment
		return false, j.place(staged, back.Path)
	}
	err := j.exchange(gittype.Change{Path: back.Path, After: back.After}, retired, "")
	if fault.Is(err, fault.InProgress) {
		return false, nil
	}
	return true, err
}

// mergeBack takes changes back by a merge. Where that conflicts, the user's file stays as it is,
// and the old one is put beside it.
func (j *journal) mergeBack(ctx context.Context, changes []gittype.Change) error {
	if len(changes) == 0 {
		return nil
	}
	plan, err := j.Merge(ctx, [][]gittype.Change{changes}, Rules{})
	if err != nil {
		return err
	}
	for _, conflict := range plan.Conflicts {
		plan.Files = slices.DeleteFunc(plan.Files, func(change gittype.Change) bool { return change.Path == conflict.Path })
		old := changes[slices.IndexFunc(changes, func(change gittype.Change) bool { return change.Path == conflict.Path })].After
		name := conflict.Path
		if j.obstacle(name) != "" {
			name = strings.ReplaceAll(name, "/", "-")
		}
		if name += ".before-" + j.ID[len(j.ID)-6:]; old.Exists() && !j.has(name) {
			plan.Files = append(plan.Files, gittype.Change{Path: name, After: old})
		}
	}
	if len(plan.Files) == 0 {
		return nil
	}
	return j.Write(ctx, Job{Files: plan.Files, Keep: j.Keep})
}
