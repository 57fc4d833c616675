package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var objectID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// refs maps a repository's full ref names to object ids, or to "ref: NAME".
type refs map[string]string

// refStore reads and writes a checkout's refs without running its hooks.
type refStore struct {
	repo   repository
	config settings
	// scratch is a directory that the caller removes.
	scratch string
}

// readRefs reads HEAD, the branches, the tags and the remote branches.
func (s refStore) readRefs(ctx context.Context) (found refs, err error) {
	if s.isReftable() {
		found, err = s.readTables(ctx)
	} else {
		found, err = readRefFiles(s.repo.commonDir)
	}
	if err != nil {
		return nil, err
	}
	found["HEAD"], err = s.readHead(ctx, s.repo.ownDir)
	return found, err
}

// readHead returns the HEAD of one of the repository's checkouts, given its git directory.
func (s refStore) readHead(ctx context.Context, ownDir string) (string, error) {
	if s.isReftable() && exists(ownDir) {
		return s.readTableHead(ctx, ownDir)
	}
	return readLine(filepath.Join(ownDir, "HEAD")), nil
}

// headFiles returns the files that put a new checkout on a branch.
func (s refStore) headFiles(ctx context.Context, ref string) (map[string]string, error) {
	if s.isReftable() {
		return s.tableHeadFiles(ctx, ref)
	}
	return map[string]string{"HEAD": "ref: " + ref + "\n"}, nil
}

func (s refStore) createRef(ctx context.Context, ref, id string) error {
	if s.isReftable() {
		_, err := s.inTables(ctx, s.repo.commonDir, "update-ref", ref, id, "")
		return err
	}
	return within(s.repo.commonDir, func(common *os.Root) error { return writeNew(common, ref, id+"\n") })
}

// deleteRef deletes a branch of ours, packed or loose, with its log and a lock that a crash left.
func (s refStore) deleteRef(ctx context.Context, ref string) error {
	if s.isReftable() {
		_, err := s.inTables(ctx, s.repo.commonDir, "update-ref", "--no-deref", "-d", ref)
		return err
	}
	return within(s.repo.commonDir, func(common *os.Root) error {
		if err := unpackRef(common, ref); err != nil {
			return err
		}
		return errors.Join(ignoreMissing(common.Remove(ref)), ignoreMissing(common.Remove(ref+".lock")), ignoreMissing(common.Remove("logs/"+ref)))
	})
}

func readRefFiles(commonDir string) (refs, error) {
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

// unpackRef takes a branch out of packed-refs, under git's own lock.
func unpackRef(common *os.Root, name string) error {
	const packedRefs, lockFile = "packed-refs", "packed-refs.lock"
	if !strings.Contains(readLine(filepath.Join(common.Name(), packedRefs))+"\n", " "+name+"\n") {
		return nil
	}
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
	if err != nil {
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
