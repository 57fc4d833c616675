package git

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"dsh-mcp/sidecar/internal/git/gittype"
)

// What can happen to a [File].
const (
	Added    = "added"
	Modified = "modified"
	Deleted  = "deleted"
	Renamed  = "renamed"
)

// Why a [File] is left out of a diff.
const (
	ReasonOutside  = "outside"
	ReasonIgnored  = "ignored"
	ReasonFiltered = "filtered"
	ReasonLarge    = "large"
	ReasonUnknown  = "unknown"
)

// File is a changed file as people are shown it.
type File struct {
	// Path is as for [gittype.Change]. From is the old path of a renamed file.
	Path   string `json:"path"`
	From   string `json:"from,omitempty"`
	Status string `json:"status"`
	By     string `json:"by,omitempty"`
	// Undiffed means that the diff leaves the file out, and Reason says why.
	Undiffed bool   `json:"undiffed,omitempty"`
	Reason   string `json:"reason,omitempty"`
	// Insertions and Deletions count the lines of a text file that is in the diff.
	Insertions int `json:"insertions,omitempty"`
	Deletions  int `json:"deletions,omitempty"`

	// Guessed is as for [gittype.Change].
	Guessed bool `json:"-"`

	before, after gittype.Version
}

// StatusOf returns [Added], [Deleted] or [Modified].
func StatusOf(change gittype.Change) string {
	switch {
	case !change.Before.Exists():
		return Added
	case !change.After.Exists():
		return Deleted
	default:
		return Modified
	}
}

func fileOf(change gittype.Change) File {
	file := File{Path: change.Path, Status: StatusOf(change), By: change.By, Guessed: change.Guessed, before: change.Before, after: change.After}
	switch {
	case !filepath.IsLocal(change.Path):
		file.leaveOut(ReasonOutside)
	case change.Ignored || inGitDir(change.Path):
		file.leaveOut(ReasonIgnored)
	case change.Filtered:
		file.leaveOut(ReasonFiltered)
	case file.size() > MaxFileBytes:
		file.leaveOut(ReasonLarge)
	case change.Before.Lost || change.After.Lost:
		file.leaveOut(ReasonUnknown)
	}
	return file
}

func (f *File) leaveOut(reason string) { f.Undiffed, f.Reason = true, reason }

func (f *File) size() int64 { return max(f.before.Size, f.after.Size) }

// moved reports whether the file's patch needs none of its content.
func (f *File) moved() bool { return f.Status == Renamed && f.before.ID == f.after.ID }

// rename joins a deleted file and an added one.
func rename(from, to File) File {
	to.From, to.Status, to.before = from.Path, Renamed, from.before
	if from.By == gittype.ByShared {
		to.By = from.By
	}
	return to
}

// Files describes changes, ordered by path, with renames found and lines counted.
func (s *Store) Files(ctx context.Context, changes []gittype.Change) ([]File, error) {
	files, printed := pairUnprinted(changes), map[string]File{}
	files = slices.DeleteFunc(files, func(file File) bool {
		if !file.Undiffed && !file.moved() {
			printed[file.Path] = file
			return true
		}
		return false
	})
	err := s.compare(ctx, slices.Collect(maps.Values(printed)), func(diff differ) error {
		out, err := diff(false, "-z", "--raw", "--numstat")
		if err != nil {
			return err
		}
		raw, counts := splitCounts(records(out))
		differences, err := parseRaw(raw)
		for i, d := range differences {
			file := printed[d.path]
			if d.from != "" {
				file = rename(printed[d.from], file)
			}
			file.Insertions, file.Deletions = counts[i][0], counts[i][1]
			files = append(files, file)
			delete(printed, d.path)
			delete(printed, d.from)
		}
		return err
	})
	// What is left has a path that git does not accept.
	for _, file := range printed {
		file.leaveOut(ReasonUnknown)
		files = append(files, file)
	}
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	return files, err
}

// pairUnprinted finds the moves among files whose content the diff would not show. A move it can.
func pairUnprinted(changes []gittype.Change) []File {
	files := make([]File, len(changes))
	gone := map[string][]int{}
	movable := func(file File) bool { return file.Reason != ReasonIgnored && file.Reason != ReasonOutside }
	for i, change := range changes {
		if files[i] = fileOf(change); files[i].Status == Deleted && movable(files[i]) {
			gone[change.Before.ID] = append(gone[change.Before.ID], i)
		}
	}
	for i, file := range files {
		sources := gone[file.after.ID]
		if file.Status != Added || !movable(file) || len(sources) == 0 {
			continue
		}
		if from := files[sources[0]]; (file.Undiffed || from.Undiffed) && (file.after.Mode == gittype.Link) == (from.before.Mode == gittype.Link) {
			files[i] = rename(from, file)
			files[i].Undiffed, files[i].Reason = false, ""
			files[sources[0]], gone[file.after.ID] = File{}, sources[1:]
		}
	}
	return slices.DeleteFunc(files, func(file File) bool { return file.Path == "" })
}

// splitCounts parts the records of --raw from those of --numstat, which follow in the same order.
func splitCounts(all []string) (raw []string, counts [][2]int) {
	at := 0
	for at < len(all) && all[at][0] == ':' {
		if at += 2; strings.Contains(all[at-2], " R") {
			at++
		}
	}
	for i := at; i < len(all); i++ {
		added, rest, _ := strings.Cut(all[i], "\t")
		removed, name, _ := strings.Cut(rest, "\t")
		// A binary file has dashes, which count as no lines.
		insertions, _ := strconv.Atoi(added)
		deletions, _ := strconv.Atoi(removed)
		if counts = append(counts, [2]int{insertions, deletions}); name == "" {
			i += 2
		}
	}
	return all[:at], counts
}

// Patch returns a patch of files that `git apply` accepts in root. It is valid UTF-8: text in
// another encoding becomes a binary patch. To keep it within [MaxDiffBytes], it leaves out the
// largest files and marks them so.
func (s *Store) Patch(ctx context.Context, root string, files []File) (patch string, err error) {
	for limit := int64(MaxFileBytes); ; limit /= 4 {
		var moves strings.Builder
		var compared []File
		for i := range files {
			switch file := &files[i]; {
			case file.Undiffed:
			case file.moved():
				moves.WriteString(movePatch(file))
			case file.size() > limit || limit == 0:
				file.leaveOut(ReasonLarge)
			default:
				compared = append(compared, *file)
			}
		}
		err = s.compare(ctx, compared, func(diff differ) (err error) {
			patch, err = textPatch(diff)
			return err
		})
		if err == nil && fullIndex.MatchString(patch) && usesSHA256(ctx, root) {
			patch, err = s.withSHA256(patch)
		}
		if !errors.Is(err, errTooLarge) {
			return patch + moves.String(), err
		}
	}
}

// fullIndex is the line by which `git apply` checks both sides of a binary patch.
var fullIndex = regexp.MustCompile(`(?m)^index [0-9a-f]{40}\.\.[0-9a-f]{40}`)

func usesSHA256(ctx context.Context, root string) bool {
	repo, ok := repositoryAt(root)
	if !ok {
		return false
	}
	config, err := readSettings(ctx, repo)
	return err == nil && config.sha256
}

// withSHA256 names the sides of binary patches as a repository of that format does.
func (s *Store) withSHA256(patch string) (_ string, err error) {
	patch = fullIndex.ReplaceAllStringFunc(patch, func(line string) string {
		ids := strings.Split(strings.TrimPrefix(line, "index "), "..")
		for i, id := range ids {
			var sum [sha256.Size]byte
			if strings.Trim(id, "0") != "" {
				content, readErr := s.Read(gittype.Version{Mode: gittype.Regular, ID: id})
				sum, err = sha256.Sum256(append(fmt.Appendf(nil, "blob %d\x00", len(content)), content...)), errors.Join(err, readErr)
			}
			ids[i] = fmt.Sprintf("%x", sum)
		}
		return "index " + strings.Join(ids, "..")
	})
	return patch, err
}

func movePatch(file *File) string {
	modes := ""
	if file.before.Mode != file.after.Mode {
		modes = "old mode " + file.before.Mode + "\nnew mode " + file.after.Mode + "\n"
	}
	return "diff --git " + patchName("a/"+file.From) + " " + patchName("b/"+file.Path) + "\n" + modes +
		"similarity index 100%\nrename from " + patchName(file.From) + "\nrename to " + patchName(file.Path) + "\n"
}

// patchName quotes a path where git would.
func patchName(name string) string {
	if utf8.ValidString(name) && !strings.ContainsAny(name, "\t\r\n\"\\") {
		return name
	}
	var quoted strings.Builder
	for _, b := range []byte(cQuote(name)) {
		if b < utf8.RuneSelf {
			quoted.WriteByte(b)
		} else {
			quoted.WriteString(`\` + strconv.FormatInt(int64(b), 8))
		}
	}
	return quoted.String()
}

func textPatch(diff differ) (string, error) {
	text, err := diff(false, "--patch", "--binary")
	if err != nil || utf8.ValidString(text) {
		return text, err
	}
	binary, err := diff(true, "--patch", "--binary")
	if err != nil {
		return "", err
	}
	// Every line of content has a prefix, so this can only be the start of a file's part.
	const separator = "\ndiff --git "
	parts, binaryParts := strings.SplitAfter(text, separator), strings.SplitAfter(binary, separator)
	for i := range min(len(parts), len(binaryParts)) {
		if !utf8.ValidString(parts[i]) {
			parts[i] = binaryParts[i]
		}
	}
	return strings.Join(parts, ""), nil
}

// differ runs git's diff. With ascii, all content is binary and all names are quoted.
type differ func(ascii bool, options ...string) (string, error)

// compare calls use, unless there are no files, with the diff of two indexes that hold only them:
// a command line cannot hold every list of paths.
func (s *Store) compare(ctx context.Context, files []File, use func(differ) error) error {
	if len(files) == 0 {
		return nil
	}
	var before, after []string
	for _, file := range files {
		if file.before.Exists() {
			before = append(before, file.before.Mode+" "+file.before.ID+"\t"+cmp.Or(file.From, file.Path))
		}
		if file.after.Exists() {
			after = append(after, file.after.Mode+" "+file.after.ID+"\t"+file.Path)
		}
	}
	g, err := newGitDir(s.ScratchDir(), settings{})
	if err != nil {
		return err
	}
	defer g.remove()
	g.borrowed = []string{s.ObjectDir()}
	old := g
	old.index += "-before"
	if err := errors.Join(os.MkdirAll(s.ObjectDir(), 0o700), old.setEntries(ctx, before), g.setEntries(ctx, after)); err != nil {
		return err
	}
	tree, err := old.writeTree(ctx)
	if err != nil {
		return err
	}
	return use(func(ascii bool, options ...string) (string, error) {
		if ascii {
			if err := g.write("info/attributes", "* -diff\n"); err != nil {
				return "", err
			}
		}
		return g.run(ctx, "", slices.Concat(
			[]string{"-c", "core.quotePath=" + strconv.FormatBool(ascii), "diff-index", "--cached", "--find-renames"}, options, []string{tree})...)
	})
}
