package git

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git/gittype"
)

// change is a File with its two versions, each as "MODE ID".
type change struct {
	File
	before, after string
}

// Files lists what differs between two snapshots of one repository, in git's order.
func (t *Tracker) Files(ctx context.Context, before, after *gittype.Snapshot) ([]File, error) {
	var files []File
	err := t.compare(ctx, before, after, func(_ gitDir, changes []change) error {
		for _, c := range changes {
			files = append(files, c.File)
		}
		return nil
	})
	return files, err
}

// Diff returns a patch from before to after that `git apply` accepts at the repository's root,
// for the paths in only or, if that is nil, for all. It is valid UTF-8: text in another encoding
// becomes a binary patch. Past [MaxDiffBytes] it fails with [fault.LimitExceeded].
func (t *Tracker) Diff(ctx context.Context, before, after *gittype.Snapshot, only []string) (string, error) {
	wanted := setOf(only)
	var diff string
	err := t.compare(ctx, before, after, func(g gitDir, changes []change) (err error) {
		diff, err = patchTrees(ctx, g, slices.DeleteFunc(changes, func(c change) bool {
			return c.Undiffed || only != nil && !wanted[c.Path]
		}))
		return err
	})
	return diff, err
}

func setOf(paths []string) map[string]bool {
	set := make(map[string]bool, len(paths))
	for _, path := range paths {
		set[path] = true
	}
	return set
}

// compare calls use, unless the snapshots are equal, with a git directory that sees both.
func (t *Tracker) compare(ctx context.Context, before, after *gittype.Snapshot, use func(gitDir, []change) error) error {
	if before.Root != after.Root {
		return fault.New(fault.WrongState, "the workspace was in the repository %s and is now in %s, so the two cannot be compared", before.Root, after.Root)
	}
	if before.Tree == after.Tree {
		return nil
	}
	dir, err := realPath(t.dir)
	if err != nil {
		return explainLoss(ctx, err)
	}
	g, err := newGitDir(dir, settings{sha256: len(after.Tree) == 64})
	if err != nil {
		return err
	}
	defer g.remove()
	g.borrowed = slices.Concat(before.Borrowed, after.Borrowed, []string{filepath.Join(dir, before.Store), filepath.Join(dir, after.Store)})
	raw, err := g.list(ctx, "diff-tree", "-r", "-z", "--no-renames", "--end-of-options", before.Tree, after.Tree)
	if err != nil {
		return explainLoss(ctx, err)
	}
	changes, err := parseChanges(raw)
	if err != nil {
		return err
	}
	if changes, err = withoutNewlyIgnored(ctx, g, after.Root, changes); err != nil {
		return err
	}
	return explainLoss(ctx, use(g, changes))
}

func explainLoss(ctx context.Context, err error) error {
	if _, explained := errors.AsType[*fault.Error](err); err == nil || explained || ctx.Err() != nil {
		return err
	}
	return fault.New(fault.NotFound, "the snapshots cannot be read; their repository may have been moved, deleted or cleaned: %v", err)
}

// parseChanges reads pairs of records: ":MODE MODE ID ID STATUS", then the path.
func parseChanges(raw []string) ([]change, error) {
	var changes []change
	for pair := range slices.Chunk(raw, 2) {
		fields := strings.Fields(strings.TrimPrefix(pair[0], ":"))
		if len(pair) != 2 || len(fields) != 5 {
			return nil, fmt.Errorf("git described a change as %q", pair)
		}
		file := File{Path: pair[1], Status: Modified}
		switch fields[4] {
		case "A":
			file.Status = Added
		case "D":
			file.Status = Deleted
		}
		file.Undiffed = strings.HasPrefix(fields[2], stampPrefix) || strings.HasPrefix(fields[3], stampPrefix)
		changes = append(changes, change{file, fields[0] + " " + fields[2], fields[1] + " " + fields[3]})
	}
	return changes, nil
}

// withoutNewlyIgnored drops files that left the snapshot only because the run began to ignore them.
func withoutNewlyIgnored(ctx context.Context, g gitDir, root string, changes []change) ([]change, error) {
	if !slices.ContainsFunc(changes, func(c change) bool { return isIgnoreFile(c.Path) }) {
		return changes, nil
	}
	var stillThere []string
	realDirs := map[string]bool{}
	for _, c := range changes {
		if c.Status == Deleted && filepath.IsLocal(c.Path) && exists(filepath.Join(root, c.Path)) && isRealDir(root, filepath.Dir(c.Path), realDirs) {
			stillThere = append(stillThere, c.Path)
		}
	}
	g.workTree = root
	paths, err := g.ignored(ctx, stillThere)
	ignored := setOf(paths)
	return slices.DeleteFunc(changes, func(c change) bool { return ignored[c.Path] }), err
}

// patch compares two indexes that hold only the changes, since a command line cannot hold every
// list of paths.
func patchTrees(ctx context.Context, g gitDir, changes []change) (string, error) {
	var before, after []string
	for _, c := range changes {
		if c.Status != Added {
			before = append(before, c.before+"\t"+c.Path)
		}
		if c.Status != Deleted {
			after = append(after, c.after+"\t"+c.Path)
		}
	}
	old := g
	old.index += "-before"
	if err := errors.Join(old.setEntries(ctx, before), g.setEntries(ctx, after)); err != nil {
		return "", err
	}
	tree, err := old.writeTree(ctx)
	if err != nil {
		return "", err
	}
	render := func(attribute, quotePath string) (string, error) {
		if err := g.write("info/attributes", "* "+attribute+"\n"); err != nil {
			return "", err
		}
		return g.run(ctx, "", "-c", "core.quotePath="+quotePath, "diff-index", "--cached", "--patch", "--binary", "--no-renames", tree)
	}
	text, err := render("!diff", "false")
	if err != nil || utf8.ValidString(text) {
		return text, err
	}
	binary, err := render("-diff", "true")
	if err != nil {
		return "", err
	}
	// Every line of content has a prefix, so this can only be the start of a file's part.
	const separator = "\ndiff --git "
	parts, binaryParts := strings.SplitAfter(text, separator), strings.SplitAfter(binary, separator)
	for i := range min(len(parts), len(binaryParts)) {
		if !utf8.ValidString(parts[i]) {
			parts[i] = binaryParts[i]
		}
	}
	return strings.Join(parts, ""), nil
}
