package git

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"dsh-mcp/sidecar/internal/base/file"
)

func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return file.Resolve(path)
}

func resolve(base, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// inside returns path relative to dir, or "" if it lies elsewhere.
func inside(dir, path string) string {
	if relative, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return ""
}

// isRealDir reports whether the local path dir is reached from root without a symbolic link.
func isRealDir(root, dir string, known map[string]bool) bool {
	if dir == "." {
		return true
	}
	if _, ok := known[dir]; !ok {
		info, err := os.Lstat(filepath.Join(root, dir))
		known[dir] = err == nil && info.IsDir() && isRealDir(root, filepath.Dir(dir), known)
	}
	return known[dir]
}

func setOf(paths []string) map[string]bool {
	set := make(map[string]bool, len(paths))
	for _, path := range paths {
		set[path] = true
	}
	return set
}

// isDir reports whether path is a directory, and no link to one.
func isDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// within confines use to dir, so that no symbolic link there leads a write elsewhere.
func within(dir string, use func(*os.Root) error) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	return errors.Join(use(root), root.Close())
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// realPaths resolves those of paths that exist.
func realPaths(paths []string) []string {
	var resolved []string
	for _, path := range paths {
		if path, err := realPath(path); err == nil {
			resolved = append(resolved, path)
		}
	}
	return resolved
}

// IsWorkingPath reports whether a path with slashes stays inside a checkout and has no part that
// some file system would take for ".git".
func IsWorkingPath(name string) bool {
	if name == "." || path.Clean(name) != name || !filepath.IsLocal(name) {
		return false
	}
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '/' || r == '\\' }) {
		part, _, _ = strings.Cut(strings.Map(dropInvisible, part), ":") // NTFS names a stream so
		if part = strings.TrimRight(part, ". "); strings.EqualFold(part, ".git") || strings.EqualFold(part, "git~1") {
			return false
		}
	}
	return true
}

// dropInvisible drops the characters that HFS+ ignores in names.
func dropInvisible(r rune) rune {
	if 0x200c <= r && r <= 0x200f || 0x202a <= r && r <= 0x202e || 0x206a <= r && r <= 0x206f || r == 0xfeff {
		return -1
	}
	return r
}
