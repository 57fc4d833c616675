package file

import (
	"os"
	"path/filepath"
)

const maxLinks = 40

// Resolve returns an existing file's path with symbolic links and Windows' junctions resolved.
func Resolve(path string) (string, error) { return resolve(path) }

// Inside reports whether a resolved path is the directory root or lies under it. It compares
// directories and not their names, since only the file system knows whether letter case counts.
func Inside(path, root string) bool {
	wanted, err := os.Stat(root)
	if err != nil {
		return false
	}
	for path = filepath.Clean(path); ; path = filepath.Dir(path) {
		if info, err := os.Lstat(path); err == nil && os.SameFile(info, wanted) {
			return filepath.IsAbs(path)
		}
		if path == filepath.Dir(path) {
			return false
		}
	}
}

// followLinks is like [Resolve], but the last target need not exist.
func followLinks(path string) string {
	for range maxLinks {
		if dir, err := Resolve(filepath.Dir(path)); err == nil {
			path = filepath.Join(dir, filepath.Base(path))
		}
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(path), target)
		}
		path = target
	}
	return path
}
