package git

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// ErrNotRepository means that no git repository covers the directory.
var ErrNotRepository = errors.New("not in a git repository")

// maxMetadataBytes bounds any one file that is read from a git directory.
const maxMetadataBytes = 256 << 20

// repository locates the parts of a user's checkout.
type repository struct {
	root string
	// ownDir holds the checkout's HEAD and index; commonDir what its linked worktrees share.
	ownDir, commonDir string
}

// findRepository returns the checkout that holds cwd, and cwd relative to its root.
func findRepository(cwd string) (repo repository, subdir string, err error) {
	if cwd, err = realPath(cwd); err != nil {
		return repository{}, "", err
	}
	for dir := cwd; ; dir = filepath.Dir(dir) {
		if repo, ok := repositoryAt(dir); ok {
			subdir, err = filepath.Rel(dir, cwd)
			return repo, subdir, err
		}
		if dir == filepath.Dir(dir) {
			return repository{}, "", ErrNotRepository
		}
	}
}

func repositoryAt(root string) (repository, bool) {
	own := filepath.Join(root, ".git")
	if target, ok := strings.CutPrefix(readLine(own), "gitdir: "); ok {
		own = resolve(root, target)
	}
	repo := repository{root: root, ownDir: own, commonDir: resolve(own, readLine(filepath.Join(own, "commondir")))}
	return repo, exists(filepath.Join(own, "HEAD")) && exists(repo.objects())
}

func (r repository) objects() string { return filepath.Join(r.commonDir, "objects") }

// readFlags keep a named pipe, put where a file should be, from blocking the open.
const readFlags = os.O_RDONLY | syscall.O_NONBLOCK

// readRegular reads and closes a file that the agent may have made.
func readRegular(file *os.File, limit int64) ([]byte, fs.FileInfo, error) {
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > limit {
		return nil, nil, fmt.Errorf("%s is not a regular file of at most %d MiB", file.Name(), limit>>20)
	}
	content := make([]byte, info.Size())
	_, err = io.ReadFull(file, content)
	return content, info, err
}

// readMetadata reads a file of a git directory. A missing one is empty and has no info.
func readMetadata(path string) ([]byte, fs.FileInfo, error) {
	file, err := os.OpenFile(path, readFlags, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	return readRegular(file, maxMetadataBytes)
}

// readLine returns the text of a one-line file, or "" if there is none to read.
func readLine(path string) string {
	content, _, _ := readMetadata(path)
	return strings.TrimRight(string(content), "\r\n")
}

// copyMetadata copies a file with its modification time, which tells git how far to trust an
// index. Copying a missing file removes the copy.
func copyMetadata(from, to string) error {
	content, info, err := readMetadata(from)
	if err != nil {
		return err
	}
	if info == nil {
		return os.RemoveAll(to)
	}
	if err := os.WriteFile(to, content, 0o600); err != nil {
		return err
	}
	return os.Chtimes(to, info.ModTime(), info.ModTime())
}
