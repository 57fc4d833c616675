package git

import (
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// quickCopier copies ordinary files with half the system calls that package os makes, which is
// most of the time that a worktree takes.
type quickCopier struct {
	// from and to are open while dir, the target's name, is set.
	dir      string
	from, to int
	buffer   [64 << 10]byte
}

func (q *quickCopier) close() {
	if q.dir != "" {
		_, _, q.dir = unix.Close(q.from), unix.Close(q.to), ""
	}
}

func (q *quickCopier) enter(from, to string) bool {
	if q.dir == to {
		return true
	}
	q.close()
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	var err error
	if q.from, err = unix.Open(from, flags, 0); err != nil {
		return false
	}
	if q.to, err = unix.Open(to, flags, 0); err != nil {
		_ = unix.Close(q.from)
		return false
	}
	q.dir = to
	return true
}

// copy leaves nothing if it fails; the ordinary way will then succeed, or say why not.
func (q *quickCopier) copy(from, to string) (copiedFile, bool) {
	name := filepath.Base(to)
	if !q.enter(filepath.Dir(from), filepath.Dir(to)) {
		return copiedFile{}, false
	}
	in, err := unix.Openat(q.from, name, readFlags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return copiedFile{}, false
	}
	defer func() { _ = unix.Close(in) }()
	var source, made unix.Stat_t
	if unix.Fstat(in, &source) != nil || source.Mode&unix.S_IFMT != unix.S_IFREG {
		return copiedFile{}, false
	}
	out, err := unix.Openat(q.to, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, source.Mode&0o777)
	if err != nil {
		return copiedFile{}, false
	}
	// This makes a reflink where the file system has them. The source is described afterwards, in
	// case it changed meanwhile.
	size, err := unix.CopyFileRange(in, nil, out, nil, int(source.Size), 0)
	if err != nil && source.Size <= int64(len(q.buffer)) { // as between two file systems
		if size, err = unix.Read(in, q.buffer[:source.Size]); err == nil {
			size, err = unix.Write(out, q.buffer[:size])
		}
	}
	ok := err == nil && int64(size) == source.Size && unix.UtimesNanoAt(q.to, name, []unix.Timespec{source.Atim, source.Mtim}, 0) == nil &&
		unix.Fstat(in, &source) == nil && unix.Fstat(out, &made) == nil
	if unix.Close(out) != nil || !ok {
		_ = unix.Unlinkat(q.to, name, 0)
		return copiedFile{}, false
	}
	return copiedFile{statOf(&source), statOf(&made), fileMark{made.Size, made.Mtim.Nano(), fs.FileMode(made.Mode).Perm()}}, true
}
