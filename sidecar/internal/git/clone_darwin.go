package git

import "golang.org/x/sys/unix"

// cloneFile makes a copy, with its mode and times, that shares the original's blocks, if it can.
func cloneFile(from, to string) bool { return unix.Clonefile(from, to, unix.CLONE_NOFOLLOW) == nil }
