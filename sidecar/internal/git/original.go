package git

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"dsh-mcp/sidecar/internal/git/gittype"
)

// original is a changed file that was clean until now, so that only its repository has its earlier content.
type original struct {
	change *gittype.Change
	entry  indexed
	// verbatim means that the file is known to have had the very bytes of its blob.
	verbatim bool
}

// restore sets Before to the bytes that each file had on disk. They are those of its blob, of the
// blob with other line ends, or of the file that Git LFS keeps; the size in the index tells which.
func (s *scan) restore(ctx context.Context, c *checkout, wanted []*original) error {
	if len(wanted) == 0 {
		return nil
	}
	g := s.git(c)
	entries := make([]indexed, len(wanted))
	for i, o := range wanted {
		entries[i] = o.entry
	}
	noted, err := plainIndex(ctx, g)
	if err != nil {
		return err
	}
	blobs, err := s.store.copyBlobs(ctx, g, entries)
	if err != nil {
		return err
	}
	for i, o := range wanted {
		blob, lost := blobs[i], UnknownVersion()
		if e, ok := noted[strings.TrimPrefix(o.change.Path, c.Prefix)]; ok {
			modified := time.Unix(int64(e.get(mtimeSeconds)), int64(e.get(mtimeNanos)))
			if lost = lostVersion(o.entry.Mode, int64(e.get(fileSize)), modified, e.get(inode)); !o.verbatim {
				o.change.BeforeTime = modified.UnixNano()
			}
		}
		switch {
		case blob.Lost:
			o.change.Before = lost
		case o.verbatim, blob.Mode == gittype.Link, blob.Size == lost.Size && (!o.change.Filtered || blob.Size > MaxFileBytes):
			o.change.Before = blob
		case blob.Size > MaxFileBytes:
			o.change.Before = lost
		default:
			if o.change.Before, err = s.convert(c, o.change, blob, lost); err != nil {
				return err
			}
		}
	}
	return nil
}

// plainIndex reads a copy of g's index, since reading rewrites it.
func plainIndex(ctx context.Context, g gitDir) (map[string]indexEntry, error) {
	if err := copyMetadata(g.index, g.index+"-plain"); err != nil {
		return nil, err
	}
	g.index += "-plain"
	read, err := readIndex(ctx, g)
	if err != nil {
		return nil, err
	}
	return read.byPath(), nil
}

// lfsPointer finds the sum and the size in what git stores for a file of Git LFS.
var lfsPointer = regexp.MustCompile(`^version https://git-lfs\.github\.com/spec/v1\noid sha256:([0-9a-f]{64})\nsize (\d{1,18})`)

func lfsObject(commonDir, sum string) string {
	return filepath.Join(commonDir, "lfs", "objects", sum[:2], sum[2:4], sum)
}

// convert does to a blob what a checkout did, as far as that needs no program. Otherwise it returns lost.
func (s *scan) convert(c *checkout, change *gittype.Change, blob, lost gittype.Version) (gittype.Version, error) {
	content, err := s.store.Read(blob)
	if err != nil {
		return lost, err
	}
	pointer := lfsPointer.FindSubmatch(content)
	switch {
	case pointer != nil:
		sum := string(pointer[1])
		size, _ := strconv.ParseInt(string(pointer[2]), 10, 64) // the pattern admits only numbers that fit
		if uint32(size) != uint32(lost.Size) && blob.Size == lost.Size {
			return blob, nil // the file was never downloaded
		}
		for _, file := range []string{lfsObject(c.CommonDir, sum), filepath.Join(s.Root, change.Path)} {
			if version, err := s.store.putIfSum(file, blob.Mode, size, sum); err != nil || version.Exists() {
				return version, err
			}
		}
	case blob.Size == lost.Size:
		// The files of other filters were copied when the watch began, so this one was stored unfiltered.
		return blob, nil
	case !change.Filtered:
		if content = bytes.ReplaceAll(content, []byte("\n"), []byte("\r\n")); int64(len(content)) == lost.Size {
			return s.store.putBytes(blob.Mode, content)
		}
	}
	return lost, nil
}

// putIfSum keeps a file if it has that size and SHA-256 sum.
func (s *Store) putIfSum(path, mode string, size int64, sum string) (gittype.Version, error) {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() != size || size > MaxKeptBytes {
		return gittype.Version{}, nil
	}
	file, err := os.OpenFile(path, readFlags, 0)
	if err != nil {
		return gittype.Version{}, nil
	}
	defer func() { _ = file.Close() }()
	hash := sha256.New()
	version, err := s.Put(mode, size, io.TeeReader(file, hash))
	if err != nil || fmt.Sprintf("%x", hash.Sum(nil)) != sum {
		return gittype.Version{}, err
	}
	return version, nil
}

// copyBlobs keeps blobs of a repository. One that is missing there, or too large, is lost.
func (s *Store) copyBlobs(ctx context.Context, g gitDir, entries []indexed) ([]gittype.Version, error) {
	var ids strings.Builder
	for _, entry := range entries {
		ids.WriteString(entry.ID + "\n")
	}
	reader, writer := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		writer.CloseWithError(g.stream(ctx, ids.String(), writer, "cat-file", "--batch", "--buffer"))
	}()
	defer func() { _ = reader.Close(); <-done }()

	out := bufio.NewReader(reader)
	versions := make([]gittype.Version, len(entries))
	for i, entry := range entries {
		header, err := out.ReadString('\n')
		if err != nil {
			return nil, err
		}
		var id, kind string
		version := gittype.Version{Mode: entry.Mode, ID: entry.ID[:40], Lost: true}
		if n, _ := fmt.Sscan(header, &id, &kind, &version.Size); n == 3 {
			rest := version.Size + 1
			if kind == "blob" && version.Size <= MaxKeptBytes {
				version, err = s.Put(entry.Mode, version.Size, out)
				rest = 1
			}
			if err == nil {
				_, err = io.CopyN(io.Discard, out, rest)
			}
		}
		if err != nil {
			return nil, err
		}
		versions[i] = version
	}
	return versions, nil
}
