package git

import (
	"io/fs"
	"syscall"
)

// changeTime returns when a file's content or inode last changed, in epoch nanoseconds.
func changeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctimespec.Nano() }

func ownedByUs(info fs.FileInfo) bool {
	return int(info.Sys().(*syscall.Stat_t).Uid) == syscall.Geteuid()
}

func inodeOf(info fs.FileInfo) uint32 { return uint32(info.Sys().(*syscall.Stat_t).Ino) }

// madeBefore cannot tell here: unpacking a file sets its birth time back.
func madeBefore(string, int64) bool { return false }
