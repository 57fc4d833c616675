package git

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// checkout is one repository of a [Watch]: the top one, or one nested in it. Its index and settings
// are copies from when the watch began, so commits and new settings change nothing.
type checkout struct {
	// Prefix leads from the watch's root to this one's. It is empty, or ends in a slash.
	Prefix string
	// Dir names the private git directory, inside the watch's.
	Dir       string
	CommonDir string
	SHA256    bool
	Core      []string
	// Submodules and Absent, which is as for [indexFacts], start from the watch's root.
	Submodules, Absent []string
}

// indexed is what an index says of a file.
type indexed struct {
	Mode, ID string
	// Guarded marks an ignored file that [Bounds.Guard] has picked.
	Guarded bool
}

// git returns the private git directory of a checkout. Where its files are gone, it shows none.
func (w *Watch) git(c *checkout) gitDir {
	g := openGitDir(filepath.Join(w.dir, c.Dir), settings{sha256: c.SHA256, core: c.Core})
	if isRealDir(w.Root, filepath.Clean(c.Prefix), map[string]bool{}) {
		g.workTree = filepath.Join(w.Root, c.Prefix)
	}
	if objects := filepath.Join(c.CommonDir, "objects"); c.CommonDir != "" && exists(objects) {
		g.borrowed = []string{objects}
	}
	return g
}

// enabled reports whether a setting that is on by default has been left so.
func (c *checkout) enabled(key string) bool { return isOn(c.Core, key, true) }

func isOn(core []string, key string, byDefault bool) bool {
	for _, entry := range slices.Backward(core) {
		if value, ok := strings.CutPrefix(entry, key+"="); ok {
			return !slices.Contains([]string{"false", "no", "off", "0", ""}, strings.ToLower(value))
		}
	}
	return byDefault
}

// listing is what may differ from a checkout's index. Its paths start from the watch's root.
type listing struct {
	// files has the tracked ones whose times or size differ and, with a zero value, the untracked ones.
	files map[string]indexed
	// nested has the places that may hold a repository which the index knows nothing of.
	nested []string
}

// list runs the two halves of `git status`.
func (w *Watch) list(ctx context.Context, c *checkout) (listing, error) {
	g := w.git(c)
	var raw, untracked []string
	var group errgroup.Group
	group.Go(func() (err error) {
		raw, err = g.list(ctx, "diff-files", "-z", "--raw", "--no-abbrev", "--ignore-submodules=all")
		return err
	})
	group.Go(func() (err error) {
		untracked, err = g.list(ctx, append([]string{"ls-files", "-z", "--others", "--exclude-standard"}, w.exclusions(c)...)...)
		return err
	})
	if err := group.Wait(); err != nil {
		return listing{}, err
	}
	unwatched, err := w.listUnwatched(ctx, c, g)
	if err != nil {
		return listing{}, err
	}
	found := listing{files: map[string]indexed{}}
	for _, name := range append(untracked, unwatched...) {
		if dir, ok := strings.CutSuffix(name, "/"); ok {
			found.nested = append(found.nested, c.Prefix+dir)
		} else {
			found.files[c.Prefix+name] = indexed{}
		}
	}
	differences, err := parseRaw(raw)
	for _, d := range differences {
		if d.before.Mode != submoduleMode {
			found.files[c.Prefix+d.path] = d.before
		}
		if d.after.Mode == "" || d.after.Mode == submoduleMode {
			found.nested = append(found.nested, c.Prefix+d.path)
		}
	}
	if err == nil && w.guard != nil {
		err = w.listGuarded(ctx, c, found.files)
	}
	return found, err
}

func (w *Watch) listGuarded(ctx context.Context, c *checkout, files map[string]indexed) error {
	entries, err := w.ignoredEntries(ctx, c)
	for _, entry := range entries {
		switch full := filepath.Join(w.Root, entry); {
		case !w.guard(full):
		case isDir(full):
			inner, err := scanFiles(ctx, full, nil)
			if ignoreMissing(err) != nil {
				return err
			}
			for name := range inner {
				files[entry+"/"+name] = indexed{Guarded: true}
			}
		default:
			files[entry] = indexed{Guarded: true}
		}
	}
	return err
}

const submoduleMode = "160000"

var globQuoter = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, ` `, `\ `)

// exclusions keep git from walking the hidden directories.
func (w *Watch) exclusions(c *checkout) (options []string) {
	for _, dir := range w.Scope.Hidden {
		if below, ok := strings.CutPrefix(dir, c.Prefix); ok {
			options = append(options, "--exclude=/"+globQuoter.Replace(below))
		}
	}
	return options
}

// difference is one entry of git's raw diff format.
type difference struct {
	before, after indexed
	// from is set for a rename.
	path, from string
}

// parseRaw reads the records ":MODE MODE ID ID STATUS", each followed by one path or, for a rename, two.
func parseRaw(raw []string) (differences []difference, err error) {
	for len(raw) > 0 {
		fields := strings.Fields(strings.TrimPrefix(raw[0], ":"))
		length := 2
		if len(fields) == 5 && fields[4][0] == 'R' {
			length = 3
		}
		if len(fields) != 5 || len(raw) < length {
			return nil, fmt.Errorf("git described a change as %q", raw[0])
		}
		d := difference{path: raw[length-1], from: strings.Join(raw[1:length-1], "")}
		for i, side := range []*indexed{&d.before, &d.after} {
			if fields[i] != "000000" {
				*side = indexed{Mode: fields[i], ID: fields[i+2]}
			}
		}
		differences, raw = append(differences, d), raw[length:]
	}
	return differences, nil
}

// ignoredEntries lists the files that the rules hide, and the directories that they hide whole.
func (w *Watch) ignoredEntries(ctx context.Context, c *checkout) ([]string, error) {
	entries, err := w.git(c).list(ctx, append([]string{"ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"}, w.exclusions(c)...)...)
	var hidden []string
	for i, entry := range entries {
		// Git also names a directory that merely holds nothing else, and then what is in it.
		if !strings.HasSuffix(entry, "/") || i+1 == len(entries) || !strings.HasPrefix(entries[i+1], entry) {
			hidden = append(hidden, c.Prefix+strings.TrimSuffix(entry, "/"))
		}
	}
	return hidden, err
}

// covers reports whether a path, or a directory above it, is in a set.
func covers(set map[string]bool, file string) bool {
	for ; file != "." && file != "/"; file = path.Dir(file) {
		if set[file] {
			return true
		}
	}
	return false
}

// indexFacts is what an index holds that the two halves of `git status` do not show.
type indexFacts struct {
	// stamp identifies the index.
	stamp      stamp
	submodules []string
	// opaque are the files that git was told not to look at, or whose bytes it could not give back.
	opaque []string
	// absent are the files that it was told not to look at and that are missing, or their missing folders.
	absent []string
}

// convertedFiles selects what passes through more than a change of line ends. Git LFS keeps the true bytes itself.
var convertedFiles = []string{
	":(exclude,attr:!filter !ident !working-tree-encoding)",
	":(exclude,attr:-filter)", ":(exclude,attr:-ident !filter)", ":(exclude,attr:filter=lfs)",
}

func readIndexFacts(ctx context.Context, g gitDir) (facts indexFacts, err error) {
	if facts.opaque, err = g.list(ctx, append([]string{"ls-files", "-z", "--"}, convertedFiles...)...); err != nil {
		return facts, err
	}
	entries, err := g.list(ctx, "ls-files", "-z", "--stage", "-v")
	realDirs := map[string]bool{}
	for _, entry := range entries {
		switch fields, name, _ := strings.Cut(entry, "\t"); {
		case strings.HasPrefix(fields[1:], " "+submoduleMode):
			facts.submodules = append(facts.submodules, name)
		case fields[0] == 'H':
		case lstat(g.workTree, name, realDirs) != nil:
			facts.opaque = append(facts.opaque, name)
		default:
			facts.absent = append(facts.absent, highestMissing(g.workTree, name, realDirs))
		}
	}
	facts.absent = slices.Clone(slices.Compact(facts.absent))
	return facts, err
}

// maxRemembered bounds the repositories of a [memory].
const maxRemembered = 64

// memory spares a watch the reading of what the last one in that repository has read.
type memory struct {
	mu    sync.Mutex
	facts map[string]indexFacts
	seen  map[string]map[string]seenFile
}

func recall[T any](m *memory, from *map[string]T, root string) T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return (*from)[root]
}

func remember[T any](m *memory, in *map[string]T, root string, value T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if *in == nil || len(*in) >= maxRemembered {
		*in = map[string]T{}
	}
	(*in)[root] = value
}

// addCheckout copies a repository's index and settings, and returns the files to look at whatever git says.
func (w *Watch) addCheckout(ctx context.Context, repo repository, prefix string) (c *checkout, opaque []string, err error) {
	if repo.ownDir == "" {
		c, err = w.newCheckout(prefix, &checkout{})
		return c, nil, err
	}
	config, err := readSettings(ctx, repo)
	if err != nil {
		return nil, nil, err
	}
	index, _ := os.Stat(filepath.Join(repo.ownDir, "index")) // a new repository has none
	g, err := mirror(w.dir, repo, config)
	if err != nil {
		return nil, nil, err
	}
	m := &w.store.memory
	facts := recall(m, &m.facts, repo.root)
	if facts.stamp != stampOf(index) || anyExists(repo.root, facts.absent) {
		if facts, err = readIndexFacts(ctx, g); err != nil {
			return nil, nil, err
		}
		facts.stamp = stampOf(index)
		remember(m, &m.facts, repo.root, facts)
	}
	c = &checkout{Prefix: prefix, Dir: filepath.Base(g.path), CommonDir: repo.commonDir, SHA256: config.sha256, Core: config.core}
	c.Submodules, c.Absent = prefixed(prefix, facts.submodules), prefixed(prefix, facts.absent)
	return c, prefixed(prefix, facts.opaque), nil
}

// newCheckout stands for a repository that has come since the watch began, so all of whose files are new.
func (w *Watch) newCheckout(prefix string, parent *checkout) (*checkout, error) {
	g, err := newGitDir(w.dir, settings{})
	return &checkout{Prefix: prefix, Dir: filepath.Base(g.path), Core: parent.Core}, err
}

func prefixed(prefix string, paths []string) []string {
	whole := make([]string, len(paths))
	for i, name := range paths {
		whole[i] = prefix + name
	}
	return whole
}

// filtered returns those of a checkout's paths that are filtered now, or were when the watch began.
func (w *Watch) filtered(ctx context.Context, c *checkout, paths []string) (map[string]bool, error) {
	local := make([]string, len(paths))
	for i, name := range paths {
		local[i] = strings.TrimPrefix(name, c.Prefix)
	}
	g := w.git(c)
	now, err := g.filtered(ctx, local)
	if err != nil {
		return nil, err
	}
	then, err := g.filtered(ctx, local, "--cached")
	return setOf(prefixed(c.Prefix, append(now, then...))), err
}
