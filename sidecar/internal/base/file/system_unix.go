//go:build unix

package file

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// keepOwner matters under sudo and for a shared group. Where it is not permitted, the new file
// belongs to its writer, as after any editor's save.
func keepOwner(draft *os.File, old fs.FileInfo) {
	if stat, ok := old.Sys().(*syscall.Stat_t); ok {
		_ = draft.Chown(int(stat.Uid), int(stat.Gid))
	}
}

func replaceProgram(draft, path string) error { return Rename(draft, path) }

func resolve(path string) (string, error) { return filepath.EvalSymlinks(path) }
