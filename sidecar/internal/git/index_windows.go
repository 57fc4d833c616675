package git

import (
	"os"
	"syscall"
	"time"
)

// statFile follows Git for Windows, which has no inodes and takes the creation time for ctime.
func statFile(file string) fileStat {
	info, err := os.Lstat(file)
	if err != nil {
		return fileStat{}
	}
	created, modified := time.Unix(0, info.Sys().(*syscall.Win32FileAttributeData).CreationTime.Nanoseconds()), info.ModTime()
	return fileStat{
		ctimeSeconds: uint32(created.Unix()), ctimeNanos: uint32(created.Nanosecond()),
		mtimeSeconds: uint32(modified.Unix()), mtimeNanos: uint32(modified.Nanosecond()), fileSize: uint32(info.Size()),
	}
}
