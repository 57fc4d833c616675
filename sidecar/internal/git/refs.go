package git

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"dsh-mcp/sidecar/internal/fault"
)

var objectID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// refs maps a repository's full ref names to object ids, or to "ref: NAME".
type refs map[string]string

// readRefs reads the branches, tags and remote branches.
func readRefs(commonDir string) (refs, error) {
	if exists(filepath.Join(commonDir, "reftable")) {
		return nil, fault.New(fault.Invalid,
			"worktrees need git's \"files\" ref format, and %s uses reftable; run without a worktree, or convert it with `git refs migrate --ref-format=files`", commonDir)
	}
	// Loose refs come first: git packs a ref before it deletes the loose file, so none is missed.
	found := refs{}
	for _, kind := range []string{"refs/heads", "refs/tags", "refs/remotes"} {
		err := fs.WalkDir(os.DirFS(commonDir), kind, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && !strings.HasSuffix(name, ".lock") {
				found[name] = readLine(filepath.Join(commonDir, name))
			}
			return ignoreMissing(err)
		})
		if err != nil {
			return nil, err
		}
	}
	packed, _, err := readMetadata(filepath.Join(commonDir, "packed-refs"))
	for line := range strings.Lines(string(packed)) {
		id, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if found[name] == "" && objectID.MatchString(id) {
			found[name] = id
		}
	}
	return found, err
}

// resolve follows the content of a HEAD or ref file to an object id, or to "".
func (r refs) resolve(value string) string {
	const gitsOwnDepth = 5
	for range gitsOwnDepth {
		if name, ok := strings.CutPrefix(value, "ref: "); ok {
			value = r[name]
		}
	}
	return objectID.FindString(value)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// deleteRef deletes a branch, packed or loose, with its log.
func deleteRef(common *os.Root, name string) error {
	if err := unpackRef(common, name); err != nil {
		return err
	}
	return errors.Join(ignoreMissing(common.Remove(name)), ignoreMissing(common.Remove("logs/"+name)))
}

// unpackRef takes a branch out of packed-refs, under git's own lock.
func unpackRef(common *os.Root, name string) error {
	const packedRefs, lockFile = "packed-refs", "packed-refs.lock"
	lock, err := common.OpenFile(lockFile, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o666)
	if err != nil {
		return fmt.Errorf("git is busy in this repository; try again: %w", err)
	}
	packed, _, err := readMetadata(filepath.Join(common.Name(), packedRefs))
	var kept strings.Builder
	for line := range strings.Lines(string(packed)) {
		if !strings.HasSuffix(line, " "+name+"\n") {
			kept.WriteString(line)
		}
	}
	if err != nil || kept.Len() == len(packed) {
		return errors.Join(err, lock.Close(), common.Remove(lockFile))
	}
	_, err = lock.WriteString(kept.String())
	if err = errors.Join(err, lock.Sync(), lock.Close()); err == nil {
		err = common.Rename(lockFile, packedRefs)
	}
	if err != nil {
		return errors.Join(err, common.Remove(lockFile))
	}
	return nil
}
