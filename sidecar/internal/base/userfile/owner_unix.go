//go:build unix

package userfile

import (
	"io/fs"
	"os"
	"syscall"
)

// keepOwner matters under sudo and for a shared group. Where it is not permitted, the new file
// belongs to its writer, as after any editor's save.
func keepOwner(draft *os.File, old fs.FileInfo) {
	if stat, ok := old.Sys().(*syscall.Stat_t); ok {
		_ = draft.Chown(int(stat.Uid), int(stat.Gid))
	}
}
