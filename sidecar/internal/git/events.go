package git

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// Edits is what the Harness's file tools changed. It knows nothing of shell commands.
type Edits struct {
	// Root is the [Place]'s.
	Root string
	// Files is ordered by path. A file outside Root has an absolute path.
	Files []File
	// Diff is a patch that `git apply` accepts in Root.
	Diff string
	// Undiffed names the files that Diff leaves out, because their earlier text is not known.
	Undiffed []string
	// Overwritten names the files in Diff that were replaced whole. The log has their earlier
	// lines but not how those ended, so Diff takes the new line ends and a final newline.
	Overwritten []string
}

// FromEvents finds the changes without git. It takes each file that a successful call wrote as it
// is on disk now, and undoes the calls to learn its earlier text. Files needs only the calls' paths;
// Diff needs events that were read with [cordis.LogQuery.FileContents].
func FromEvents(cwd string, events []cordis.Event) Edits {
	place := PlaceOf(cwd)
	calls := fold.EditsIn(events, place.Path)
	edits := Edits{Root: place.Root}
	var diff strings.Builder
	for _, path := range slices.Sorted(maps.Keys(calls)) {
		file := File{Path: path, Status: Modified}
		now, mode, err := readText(place.Root, path)
		before, known := "", err == nil
		switch gone := errors.Is(err, fs.ErrNotExist); {
		case calls[path].Created() && gone:
			continue
		case calls[path].Created():
			file.Status = Added
		case gone:
			file.Status = Deleted
		case known:
			if before, known = calls[path].Undo(now); known && before == now {
				continue
			}
		}
		part := ""
		if known {
			part = unified(file, mode, before, now)
		}
		if file.Undiffed = !known || diff.Len()+len(part) > MaxDiffBytes; file.Undiffed {
			edits.Undiffed = append(edits.Undiffed, path)
		} else {
			diff.WriteString(part)
			if file.Status == Modified && calls[path].Replaced() {
				edits.Overwritten = append(edits.Overwritten, path)
			}
		}
		edits.Files = append(edits.Files, file)
	}
	edits.Diff = diff.String()
	return edits
}

// inside returns path relative to dir, or "" if it lies elsewhere.
func inside(dir, path string) string {
	if relative, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return ""
}

var errNotText = errors.New("not a plain text file in the workspace")

// readText reads a file that a patch applied in cwd could write.
func readText(cwd, path string) (text string, mode fs.FileMode, err error) {
	info, err := os.Lstat(resolve(cwd, path))
	if err != nil {
		return "", 0, err
	}
	if !filepath.IsLocal(path) || !info.Mode().IsRegular() || !isRealDir(cwd, filepath.Dir(path), map[string]bool{}) ||
		slices.Contains(strings.Split(strings.ToLower(path), "/"), ".git") {
		return "", 0, errNotText
	}
	err = within(cwd, func(root *os.Root) error {
		file, err := root.OpenFile(path, readFlags, 0)
		if err != nil {
			return err
		}
		content, _, err := readRegular(file, MaxFileBytes)
		text = string(content)
		return err
	})
	if err == nil && (!utf8.ValidString(text) || strings.Contains(text, "\x00")) {
		err = errNotText
	}
	return text, info.Mode(), err
}

func unified(file File, mode fs.FileMode, before, after string) string {
	from, to := "a/"+file.Path, "b/"+file.Path
	if strings.ContainsAny(file.Path, " \t\r\n\"\\") {
		from, to = cQuote(from), cQuote(to)
	}
	header := "diff --git " + from + " " + to + "\n"
	if file.Status == Added {
		from = "/dev/null"
		if mode&0o100 != 0 {
			header += "new file mode 100755\n"
		} else {
			header += "new file mode 100644\n"
		}
	}
	return header + udiff.Unified(from, to, before, after)
}
