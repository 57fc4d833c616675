package checkout

import (
	"bytes"
	"context"
	"slices"

	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/gittype"
)

// maxMergeBytes is the size past which a file that both sides changed is a conflict.
const maxMergeBytes = 64 << 20

// mergeFile returns what change makes of ours, and notes a conflict.
func (m *merge) mergeFile(ctx context.Context, change gittype.Change, ours gittype.Version) (gittype.Version, error) {
	name, base, theirs := change.Path, change.Before, change.After
	switch {
	case base.Same(theirs):
	case m.barred[name] != "":
		m.refuse(name, m.barred[name])
	case ours.Same(theirs):
	case theirs.Lost:
		m.refuse(name, "the content that it should get was not kept")
	case ours.Same(base):
		return theirs, ctx.Err()
	case !ours.Exists():
		m.refuse(name, "it is not in the checkout, and the change edits it")
	case !theirs.Exists():
		m.refuse(name, "it was edited in the checkout, and the change deletes it")
	default:
		return m.mergeVersions(ctx, name, base, ours, theirs)
	}
	return ours, nil
}

// mergeVersions merges a file that exists, and was changed, on both sides.
func (m *merge) mergeVersions(ctx context.Context, name string, base, ours, theirs gittype.Version) (gittype.Version, error) {
	if base.Lost || slices.Contains([]string{base.Mode, ours.Mode, theirs.Mode}, gittype.Link) {
		m.refuse(name, "both sides changed it, and it cannot be merged by lines")
		return ours, nil
	}
	mode := ours.Mode
	if ours.Mode == base.Mode || !base.Exists() && theirs.Mode == gittype.Executable {
		mode = theirs.Mode
	}
	switch {
	case ours.ID == base.ID:
		theirs.Mode = mode
		return theirs, nil
	case theirs.ID == base.ID, theirs.ID == ours.ID:
		ours.Mode = mode
		return ours, nil
	}
	var texts [3][]byte
	for i, version := range []gittype.Version{base, ours, theirs} {
		var err error
		if texts[i], err = m.text(version); err != nil {
			return ours, err
		}
		if version.Size > maxMergeBytes || bytes.IndexByte(texts[i], 0) >= 0 {
			m.refuse(name, "both sides changed it, and it is binary or over 64 MiB")
			return ours, nil
		}
	}
	merged, clean, err := git.MergeText(ctx, m.dir, texts[0], texts[1], texts[2], m.rules.Label)
	if err != nil {
		return ours, err
	}
	if !clean && !m.leftAlone(name) {
		m.conflicts[name] = Conflict{Path: name, Reason: "both sides changed the same lines", Marked: true}
	}
	return m.objects.Put(mode, int64(len(merged)), bytes.NewReader(merged))
}

// text reads a version, unless it is absent or too large to merge.
func (m *merge) text(version gittype.Version) ([]byte, error) {
	if !version.Exists() || version.Size > maxMergeBytes {
		return nil, nil
	}
	return m.objects.Read(version)
}

// followRenames carries the checkout's edits of a file that step renames over to the new name.
func (m *merge) followRenames(ctx context.Context, step []gittype.Change) ([]gittype.Change, error) {
	var candidates []gittype.Change
	edited, added := map[string]int{}, map[string]int{}
	for i, change := range step {
		switch ours := m.result[change.Path]; {
		case m.barred[change.Path] != "", change.Before.Lost, change.After.Lost, change.Before.Exists() == change.After.Exists():
			continue
		case change.Before.Exists() && ours.Exists() && !ours.Same(change.Before):
			edited[change.Path] = i
		case change.After.Exists() && !ours.Exists():
			added[change.Path] = i
		}
		candidates = append(candidates, change)
	}
	if len(edited) == 0 || len(added) == 0 {
		return step, nil
	}
	files, err := m.objects.Files(ctx, candidates)
	step = slices.Clone(step)
	for _, file := range files {
		from, to := file.From, file.Path
		i, wasEdited := edited[from]
		j, isFree := added[to]
		if !wasEdited || !isFree {
			continue
		}
		merged, err := m.mergeFile(ctx, gittype.Change{Path: to, Before: step[i].Before, After: step[j].After}, m.result[from])
		if err != nil {
			return nil, err
		}
		if !m.leftAlone(to) {
			step[i].Before, step[j].After = m.result[from], merged
		}
	}
	return step, err
}
