//go:build !linux && !darwin

package git

import "io/fs"

// changeTime is unknown here. The modification time is no substitute, since programs set it.
func changeTime(fs.FileInfo) int64 { return 0 }

// ownedByUs is unknown here, so git is asked.
func ownedByUs(fs.FileInfo) bool { return false }

func inodeOf(fs.FileInfo) uint32 { return 0 }

func madeBefore(string, int64) bool { return false }
