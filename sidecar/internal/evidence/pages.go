package evidence

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git"
)

// Query selects changes.
type Query struct {
	SessionID string
	// RunID chooses one run, and Paths some files and directories.
	RunID string
	Paths []string
	// Stat leaves the diff out.
	Stat bool
	// Cursor goes on from an earlier page, whose query then holds.
	Cursor string
	// PageBytes bounds a page, as JSON.
	PageBytes int
}

// Summary is what every page of some changes says.
type Summary struct {
	// Source is [FromGit] or [FromFileTools].
	Source string
	// Root is the directory that the paths start from, and that the diff applies in.
	Root string
	// Running means that the files may change further.
	Running bool
	// Overlapping names the sessions whose runs could write to the same repository meanwhile.
	Overlapping []string
	// Notes say what may be missing or extra.
	Notes []string

	FileCount, Insertions, Deletions, DiffBytes int
}

// Page is a stretch of a list of files, followed by a stretch of their diff.
type Page struct {
	Summary
	Files      []git.File
	Diff       string
	NextCursor string
}

// A listing is changes as they are paged: a line with a [listingHead], a line for each file, and the
// diff. One that takes several pages is put in a file, since making it again for each page would take
// quadratic time, and a running session might never hold still for long enough.
type listingHead struct {
	Summary
	Reader string
}

// cursorForm is the listing's checksum, the number of files that have been given, and the place to go on from.
const cursorForm = "%x-%d-%d"

// Changes returns a page of what a session has changed on disk.
func (r *Recorder) Changes(ctx context.Context, caller access.Caller, query Query) (Page, error) {
	reader := fmt.Sprint(query.SessionID, " ", caller.ID, " ", caller.Limits)
	if query.Cursor != "" {
		if _, err := r.Auth.Authorize(ctx, caller, query.SessionID); err != nil {
			return Page{}, err
		}
		return r.laterPage(&query, reader)
	}
	session, err := r.Auth.OpenAuthorized(ctx, caller, query.SessionID, false)
	if err != nil {
		return Page{}, err
	}
	defer session.Close()
	h, err := r.historyOf(ctx, caller, session.Session, query.RunID)
	if err != nil {
		return Page{}, err
	}
	listing, err := r.list(ctx, h, &query, reader)
	if err != nil {
		return Page{}, err
	}
	sum := sha256.Sum256(listing)
	page, err := readPage(bytes.NewReader(listing), sum[:12], 0, 0, &query, reader)
	if err == nil && page.NextCursor != "" {
		err = file.Write(r.listingPath(sum[:12]), listing)
	}
	return page, err
}

func (r *Recorder) listingPath(sum []byte) string {
	return filepath.Join(r.Snapshots.ScratchDir(), fmt.Sprintf("listing-%x", sum))
}

func (r *Recorder) list(ctx context.Context, h *history, query *Query, reader string) ([]byte, error) {
	files, err := r.Snapshots.Files(ctx, h.changes)
	if err != nil {
		return nil, err
	}
	files = h.choose(files, query.Paths)
	var diff string
	if !query.Stat {
		if diff, err = r.Snapshots.Patch(ctx, h.Root, files); err != nil {
			return nil, err
		}
	}
	h.FileCount, h.DiffBytes = len(files), len(diff)
	h.describe(files)
	var listing bytes.Buffer
	encoder := json.NewEncoder(&listing)
	err = encoder.Encode(listingHead{h.Summary, reader})
	for i := range files {
		err = errors.Join(err, encoder.Encode(&files[i]))
	}
	listing.WriteString(diff)
	return listing.Bytes(), err
}

// choose keeps the files that paths name, or that lie in them. A rename stays whole, since half of it would lose the file.
func (h *history) choose(files []git.File, paths []string) []git.File {
	if len(paths) == 0 {
		return files
	}
	asked, matched := map[string]string{}, map[string]bool{}
	for _, given := range paths {
		for _, name := range []string{given, strings.TrimSpace(given)} {
			if filepath.IsAbs(name) {
				name = h.place.Path(name)
			}
			asked[path.Clean(filepath.ToSlash(name))] = given
		}
	}
	named := func(name string) (found bool) {
		for last := ""; name != last; last, name = name, path.Dir(name) {
			if given, ok := asked[name]; ok {
				found, matched[given] = true, true
			}
		}
		return found
	}
	files = slices.DeleteFunc(files, func(f git.File) bool { from := named(f.From); return !named(f.Path) && !from })
	if unmatched := slices.DeleteFunc(slices.Clone(paths), func(given string) bool { return matched[given] }); len(unmatched) > 0 {
		h.note("No changed file is at %s; paths start from root.", someOf(unmatched))
	}
	return files
}

// omissions say, in the order of their notes, why a file is not in the diff.
var omissions = [][2]string{
	{git.ReasonFiltered, "a filter such as Git LFS or git-crypt stores them in another form"},
	{git.ReasonIgnored, "they are ignored or private"},
	{git.ReasonOutside, "they lie outside root"},
	{git.ReasonLarge, "they are too large"},
	{git.ReasonUnknown, "their earlier or later text is unknown"},
}

// describe sums the files up, and says what the diff lacks.
func (h *history) describe(files []git.File) {
	left := map[string][]string{}
	var guessed []string
	for i := range files {
		f := &files[i]
		h.Insertions, h.Deletions = h.Insertions+f.Insertions, h.Deletions+f.Deletions
		if left[f.Reason] = append(left[f.Reason], f.Path); f.Guessed && !f.Undiffed {
			guessed = append(guessed, f.Path)
		}
	}
	for _, omission := range omissions {
		if paths := left[omission[0]]; len(paths) > 0 {
			h.note("Changed but not in the diff, because %s: %s.", omission[1], someOf(paths))
		}
	}
	if len(guessed) > 0 {
		h.note("The earlier line ends of these replaced files are not on record, so the diff assumes the new ones: %s.", someOf(guessed))
	}
	if h.Running {
		h.note("The session is still running, so this may change.")
	}
	if len(h.Overlapping) > 0 {
		h.note("Other runs overlapped with this one in the same directory tree, and their changes may be included. " +
			"Use worktree: true to keep parallel runs apart.")
	}
}

func (r *Recorder) laterPage(query *Query, reader string) (Page, error) {
	var sum []byte
	var files int
	var offset int64
	if _, err := fmt.Sscanf(query.Cursor, cursorForm, &sum, &files, &offset); err != nil {
		return Page{}, badCursor(query)
	}
	listing, err := os.Open(r.listingPath(sum))
	if err != nil {
		return Page{}, badCursor(query)
	}
	defer listing.Close()
	_ = os.Chtimes(listing.Name(), time.Time{}, time.Now()) // at worst it is swept a little sooner
	return readPage(listing, sum, files, offset, query, reader)
}

func badCursor(query *Query) error {
	return fault.New(fault.Invalid, "cursor %q is not from this session's diff, or has expired; start again without a cursor", query.Cursor)
}

// readPage takes files first, and then as much of the diff as there is room for. An offset of zero is the beginning.
func readPage(listing io.ReadSeeker, sum []byte, files int, offset int64, query *Query, reader string) (Page, error) {
	// pageFrame is room for the fields around a summary, and fileFrame for the indentation of a file's.
	const pageFrame, fileFrame, leastRoom = 400, 70, 1000
	lines := bufio.NewReader(listing)
	line, err := lines.ReadBytes('\n')
	var head listingHead
	if err != nil || json.Unmarshal(line, &head) != nil || head.Reader != reader || files < 0 || offset != 0 && offset < int64(len(line)) {
		return Page{}, badCursor(query)
	}
	offset = max(offset, int64(len(line)))
	if _, err := listing.Seek(offset, io.SeekStart); err != nil {
		return Page{}, err
	}
	lines.Reset(listing)
	page, room := Page{Summary: head.Summary, Files: []git.File{}}, max(query.PageBytes-len(line)-pageFrame, leastRoom)
	for ; files < head.FileCount; files++ {
		var f git.File
		if line, err = lines.ReadBytes('\n'); err != nil || json.Unmarshal(line, &f) != nil {
			return Page{}, badCursor(query)
		}
		if room -= len(line) + fileFrame; room < 0 && len(page.Files) > 0 {
			break
		}
		page.Files, offset = append(page.Files, f), offset+int64(len(line))
	}
	more := files < head.FileCount
	if !more {
		// What follows the room shows whether its last line is whole.
		rest, err := io.ReadAll(io.LimitReader(lines, int64(max(room, 0)+leastRoom)))
		if err != nil {
			return Page{}, err
		}
		page.Diff = textcut.HeadJSON(string(rest), room)
		if end := strings.LastIndexByte(page.Diff, '\n'); len(page.Diff) < len(rest) && (end >= 0 || len(page.Files) > 0) {
			page.Diff = page.Diff[:end+1]
		}
		more = len(page.Diff) < len(rest)
	}
	if more {
		page.NextCursor = fmt.Sprintf(cursorForm, sum, files, offset+int64(len(page.Diff)))
	}
	return page, nil
}
