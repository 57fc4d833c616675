//go:build unix

package git

import "golang.org/x/sys/unix"

func statFile(file string) fileStat {
	var s unix.Stat_t
	if unix.Lstat(file, &s) != nil {
		return fileStat{}
	}
	return statOf(&s)
}

func statOf(s *unix.Stat_t) fileStat {
	return fileStat{
		ctimeSeconds: uint32(s.Ctim.Sec), ctimeNanos: uint32(s.Ctim.Nsec), mtimeSeconds: uint32(s.Mtim.Sec), mtimeNanos: uint32(s.Mtim.Nsec),
		device: uint32(s.Dev), inode: uint32(s.Ino), userID: s.Uid, groupID: s.Gid, fileSize: uint32(s.Size),
	}
}
