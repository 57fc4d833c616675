package git

import (
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

// changeTime returns when a file's content or inode last changed, in epoch nanoseconds.
func changeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }

func ownedByUs(info fs.FileInfo) bool {
	return int(info.Sys().(*syscall.Stat_t).Uid) == syscall.Geteuid()
}

func inodeOf(info fs.FileInfo) uint32 { return uint32(info.Sys().(*syscall.Stat_t).Ino) }

// madeBefore reports whether a file, and not just another name for it, is known to be older than a time.
func madeBefore(path string, at int64) bool {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME|unix.STATX_NLINK, &stat) != nil {
		return false
	}
	born := stat.Btime.Sec*1e9 + int64(stat.Btime.Nsec)
	return stat.Mask&unix.STATX_BTIME != 0 && stat.Nlink == 1 && born != 0 && born+tick(born) < at
}
