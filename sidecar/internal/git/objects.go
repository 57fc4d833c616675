package git

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/zlib"

	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/git/gittype"
)

// MaxKeptBytes is the size past which a version of a file is [gittype.Version.Lost].
const MaxKeptBytes = 256 << 20

// errResized means that content was not as long as it had been said to be.
var errResized = errors.New("the file changed while it was read")

var compressors = sync.Pool{New: func() any {
	writer, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed) // fails only for an unknown level
	return writer
}}

func (s *Store) objectPath(id string) string { return filepath.Join(s.ObjectDir(), id[:2], id[2:]) }

// has reports whether a version's bytes are here, and keeps them from the next sweep.
func (s *Store) has(version gittype.Version) bool {
	if !version.Exists() || version.Lost || s.isDamaged(version) {
		return false
	}
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	return os.Chtimes(s.objectPath(version.ID), time.Time{}, time.Now()) == nil
}

// Put keeps the next size bytes of content.
func (s *Store) Put(mode string, size int64, content io.Reader) (gittype.Version, error) {
	if err := os.MkdirAll(s.ScratchDir(), 0o700); err != nil {
		return gittype.Version{}, err
	}
	draft, err := os.CreateTemp(s.ScratchDir(), "object-")
	if err != nil {
		return gittype.Version{}, err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	compressor := compressors.Get().(*zlib.Writer)
	defer compressors.Put(compressor)
	buffered := bufio.NewWriter(draft)
	compressor.Reset(buffered)
	version, err := writeBlob(compressor, mode, size, content)
	if err := errors.Join(err, compressor.Close(), buffered.Flush(), draft.Close()); err != nil || s.has(version) {
		return version, err
	}
	path := s.objectPath(version.ID)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return version, err
	}
	return version, file.Rename(draft.Name(), path)
}

// writeBlob writes content in the form of a git object, and names it as git does.
func writeBlob(to io.Writer, mode string, size int64, content io.Reader) (gittype.Version, error) {
	hash := sha1.New()
	header := strings.NewReader(fmt.Sprintf("blob %d\x00", size))
	_, err := io.CopyN(io.MultiWriter(to, hash), io.MultiReader(header, content), header.Size()+size)
	if errors.Is(err, io.EOF) {
		err = errResized
	}
	return gittype.Version{Mode: mode, ID: fmt.Sprintf("%x", hash.Sum(nil)), Size: size}, err
}

// Open returns the bytes of a version: a file's content, or a link's target.
func (s *Store) Open(version gittype.Version) (io.ReadCloser, error) {
	if !version.Exists() || version.Lost {
		return nil, fmt.Errorf("the content is not kept: %w", fs.ErrNotExist)
	}
	file, err := os.Open(s.objectPath(version.ID))
	if err != nil {
		return nil, err
	}
	inflated, err := zlib.NewReader(file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	content := bufio.NewReader(inflated)
	if _, err := content.ReadSlice(0); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{content, file}, nil
}

// Read is [Store.Open] for a version that is small enough to hold in memory.
func (s *Store) Read(version gittype.Version) ([]byte, error) {
	content, err := s.Open(version)
	if err != nil {
		return nil, err
	}
	whole, err := io.ReadAll(content)
	return whole, errors.Join(err, content.Close())
}

// putBytes is [Store.Put] for content that is in memory.
func (s *Store) putBytes(mode string, content []byte) (gittype.Version, error) {
	return s.Put(mode, int64(len(content)), bytes.NewReader(content))
}

// Capture keeps a file as it is now. Whatever is no regular file or link, or lies behind a link,
// does not exist.
func (s *Store) Capture(root *os.Root, path string) (gittype.Version, error) {
	return s.capture(root, path, lstat(root.Name(), path, map[string]bool{}), MaxKeptBytes)
}

// Identify is [Store.Capture] without keeping the bytes.
func Identify(root *os.Root, path string) (gittype.Version, error) {
	return readVersion(root, path, lstat(root.Name(), path, map[string]bool{}), MaxKeptBytes, hashOnly)
}

func (s *Store) capture(root *os.Root, path string, info fs.FileInfo, limit int64) (gittype.Version, error) {
	version, err := readVersion(root, path, info, limit, hashOnly)
	if err != nil || !version.Exists() || version.Lost || s.has(version) {
		return version, err
	}
	return readVersion(root, path, info, limit, s.Put)
}

func hashOnly(mode string, size int64, content io.Reader) (gittype.Version, error) {
	return writeBlob(io.Discard, mode, size, content)
}

// lstat describes a file or link under root, and is nil for anything else.
func lstat(root, path string, realDirs map[string]bool) fs.FileInfo {
	if !filepath.IsLocal(path) || !isRealDir(root, filepath.Dir(path), realDirs) {
		return nil
	}
	info, err := os.Lstat(filepath.Join(root, path))
	if err != nil || info.Mode().Type()&^fs.ModeSymlink != 0 {
		return nil
	}
	return info
}

// readVersion hands the file that info describes to put, unless it is unreadable or over limit.
func readVersion(root *os.Root, path string, info fs.FileInfo, limit int64,
	put func(mode string, size int64, content io.Reader) (gittype.Version, error),
) (gittype.Version, error) {
	if info == nil {
		return gittype.Version{}, nil
	}
	lost := lostFile(info)
	if lost.Mode == gittype.Link {
		target, err := root.Readlink(path)
		if err != nil {
			return lost, nil
		}
		return put(gittype.Link, int64(len(target)), strings.NewReader(filepath.ToSlash(target)))
	}
	if info.Size() > limit {
		return lost, nil
	}
	file, err := root.OpenFile(path, readFlags, 0)
	if err != nil {
		return lost, nil
	}
	defer func() { _ = file.Close() }()
	if opened, err := file.Stat(); err != nil || !os.SameFile(info, opened) {
		return lost, nil
	}
	version, err := put(lost.Mode, info.Size(), file)
	if errors.Is(err, errResized) {
		return lost, nil
	}
	return version, err
}

func modeOf(info fs.FileInfo) string {
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		return gittype.Link
	case info.Mode()&0o100 != 0:
		return gittype.Executable
	default:
		return gittype.Regular
	}
}

// lostVersion names a file by what a move leaves alone, so that a moved one is known again.
// Git's index has only the low 32 bits of a size and of an inode's number.
func lostVersion(mode string, size int64, modified time.Time, inode uint32) gittype.Version {
	id := sha1.Sum(fmt.Append(nil, uint32(size), modified.UnixNano(), inode))
	return gittype.Version{Mode: mode, ID: fmt.Sprintf("%x", id), Size: size, Lost: true}
}

func lostFile(info fs.FileInfo) gittype.Version {
	return lostVersion(modeOf(info), info.Size(), info.ModTime(), inodeOf(info))
}

// UnknownVersion stands for a file of which nothing is known but that it may have existed.
func UnknownVersion() gittype.Version { return lostVersion(gittype.Regular, 0, time.Unix(0, 0), 0) }

// UnreadVersion describes a file without reading it.
func UnreadVersion(path string) gittype.Version {
	if info := lstat(filepath.Dir(path), filepath.Base(path), nil); info != nil {
		return lostFile(info)
	}
	return gittype.Version{}
}
