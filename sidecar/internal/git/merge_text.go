package git

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

// MergeText merges two texts that came from base. Where they conflict, the result has git's
// markers, which call the second text label.
func MergeText(ctx context.Context, scratch string, base, ours, theirs []byte, label string) (merged []byte, clean bool, err error) {
	g, err := newGitDir(scratch, settings{})
	if err != nil {
		return nil, false, err
	}
	defer g.remove()
	// A checkout and its worktree may differ in line ends only because of how each was checked out.
	if ends := lineEnd(ours); ends != "" && lineEnd(base) != "" && lineEnd(base) == lineEnd(theirs) {
		old := []byte(lineEnd(base))
		base, theirs = bytes.ReplaceAll(base, old, []byte(ends)), bytes.ReplaceAll(theirs, old, []byte(ends))
	}
	for name, text := range map[string][]byte{"base": base, "ours": ours, "theirs": theirs} {
		if err := os.WriteFile(filepath.Join(g.workTree, name), text, 0o600); err != nil {
			return nil, false, err
		}
	}
	_, err = g.run(ctx, "", "merge-file", "--quiet", "-L", "yours", "-L", "base", "-L", label, "ours", "base", "theirs")
	// The status is the number of conflicts, up to 127.
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() < 1 || exit.ExitCode() > 127) {
		return nil, false, err
	}
	clean = err == nil
	merged, err = os.ReadFile(filepath.Join(g.workTree, "ours"))
	return merged, clean, err
}

// lineEnd returns how all lines of a text end, or "" if they differ or there is none.
func lineEnd(text []byte) string {
	switch lines, crlf := bytes.Count(text, []byte("\n")), bytes.Count(text, []byte("\r\n")); {
	case lines > 0 && crlf == 0:
		return "\n"
	case lines > 0 && crlf == lines:
		return "\r\n"
	default:
		return ""
	}
}
