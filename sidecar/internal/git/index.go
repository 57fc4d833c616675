package git

import (
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"time"
)

// index is git's index file (gitformat-index). No git command can say that a file's copy is as
// clean as the file, so we write the copy's times into it ourselves. Otherwise each `git status` in
// a sandbox, which cannot refresh the index, would read every file and run every filter.
type index struct {
	// body is the file without its checksum. The entries are slices of it.
	body    []byte
	entries []indexEntry
	sha256  bool
	written time.Time
}

type indexEntry struct {
	path string
	// fields are ten numbers that describe the file, then its object id.
	fields []byte
	// skipped means that a sparse checkout leaves the file out.
	skipped bool
}

// The places of an entry's numbers.
const (
	ctimeSeconds = iota
	ctimeNanos
	mtimeSeconds
	mtimeNanos
	device
	inode
	fileMode
	userID
	groupID
	fileSize
	statFields
)

// fileStat is a file as an index describes it. That of a missing file is zero.
type fileStat [statFields]uint32

var errDamagedIndex = errors.New("git's index is damaged; `git status` says more")

// readIndex has git rewrite g's index in its plainest form, and reads that.
func readIndex(ctx context.Context, g gitDir) (*index, error) {
	read := &index{sha256: g.sha256}
	if info, err := os.Stat(g.index); err == nil {
		read.written = info.ModTime()
		// Git would check recent files as it writes, and without their filters call them changed.
		if err := os.Chtimes(g.index, time.Time{}, time.Now().Add(time.Hour)); err != nil {
			return nil, err
		}
	}
	if _, err := g.run(ctx, "", "update-index", "--index-version", "2", "--force-write-index"); err != nil {
		return nil, err
	}
	return read, read.load(g)
}

// load reads an index that is of version 2 or 3, and whole.
func (x *index) load(g gitDir) error {
	const headerBytes, extended, skipWorktree = 12, 0x4000, 0x4000
	data, _, err := readMetadata(g.index)
	if err != nil {
		return err
	}
	idBytes := len(g.noObject()) / 2
	if len(data) < headerBytes+idBytes {
		return errDamagedIndex
	}
	x.body = data[:len(data)-idBytes]
	rest, fieldBytes := x.body[headerBytes:], 4*statFields+idBytes
	for range binary.BigEndian.Uint32(data[8:]) {
		if len(rest) < fieldBytes+4 {
			return errDamagedIndex
		}
		entry, nameAt := indexEntry{fields: rest[:fieldBytes]}, fieldBytes+2
		if binary.BigEndian.Uint16(rest[fieldBytes:])&extended != 0 {
			entry.skipped, nameAt = binary.BigEndian.Uint16(rest[nameAt:])&skipWorktree != 0, nameAt+2
		}
		name, _, _ := bytes.Cut(rest[nameAt:], []byte{0})
		padded := (nameAt + len(name) + 8) &^ 7
		if padded > len(rest) {
			return errDamagedIndex
		}
		entry.path, rest = string(name), rest[padded:]
		x.entries = append(x.entries, entry)
	}
	return nil
}

func (x *index) encode() []byte {
	if x.sha256 {
		sum := sha256.Sum256(x.body)
		return append(x.body, sum[:]...)
	}
	sum := sha1.Sum(x.body)
	return append(x.body, sum[:]...)
}

func (x *index) byPath() map[string]indexEntry {
	entries := make(map[string]indexEntry, len(x.entries))
	for _, entry := range x.entries {
		entries[entry.path] = entry
	}
	return entries
}

func (x *index) submodules() (paths []string) {
	for _, entry := range x.entries {
		if entry.isSubmodule() {
			paths = append(paths, entry.path)
		}
	}
	return paths
}

// adopt makes the index of the checkout from into that of its copy, once the copy is whole.
func (x *index) adopt(from, to string, copied map[string]*copiedFile) {
	for _, entry := range x.entries {
		target := filepath.Join(to, entry.path)
		file := copied[target]
		if file == nil {
			file = &copiedFile{source: statFile(filepath.Join(from, entry.path)), made: statFile(target)}
		}
		if !entry.isSubmodule() && x.vouchesFor(entry, file.source) {
			entry.describe(file.made)
		} else {
			entry.set(mtimeSeconds, 0) // git will read this one
		}
	}
}

// vouchesFor reports whether a file surely has the content that its entry names.
func (x *index) vouchesFor(entry indexEntry, stat fileStat) bool {
	// A file that is as new as the index may have changed again within the clock's tick.
	return entry.agrees(stat, ctimeSeconds, ctimeNanos, mtimeSeconds, mtimeNanos, inode, fileSize) &&
		time.Unix(int64(stat[mtimeSeconds]), int64(stat[mtimeNanos])).Before(x.written)
}

// looksLike reports whether a file has the entry's size and time, as it does also after a move.
func (e indexEntry) looksLike(file string) bool {
	return e.agrees(statFile(file), mtimeSeconds, mtimeNanos, fileSize)
}

func (e indexEntry) agrees(stat fileStat, fields ...int) bool {
	for _, field := range fields {
		if e.get(field) != stat[field] {
			return false
		}
	}
	return stat != fileStat{}
}

// describe records that a file has the entry's content.
func (e indexEntry) describe(stat fileStat) {
	for field, value := range stat {
		if field != fileMode {
			e.set(field, value)
		}
	}
}

func (e indexEntry) get(field int) uint32 { return binary.BigEndian.Uint32(e.fields[4*field:]) }
func (e indexEntry) set(field int, value uint32) {
	binary.BigEndian.PutUint32(e.fields[4*field:], value)
}
func (e indexEntry) id() string        { return hex.EncodeToString(e.fields[4*statFields:]) }
func (e indexEntry) isRegular() bool   { return e.get(fileMode)>>12 == 0o10 }
func (e indexEntry) isSubmodule() bool { return e.get(fileMode)>>12 == 0o16 }
