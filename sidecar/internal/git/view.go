package git

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dsh-mcp/sidecar/internal/git/gittype"

	"golang.org/x/sync/errgroup"
)

// stampPrefix starts the made-up object id of a file whose content is not kept. The rest of the id
// comes from the file's size and time, so that trees still differ when the file does.
const stampPrefix = "0000000000000000ffff"

// view is our own index of one repository's working files, kept from snapshot to snapshot.
type view struct {
	store string
	// busy is the lock on the other fields; a channel, so that waiting can be cancelled.
	busy chan struct{}

	git gitDir
	// origin identifies the user's index and settings that git started from; "" forces a new start.
	origin string
	// tree is the index as a tree, without nested repositories.
	tree string
	// graftedFrom identifies the trees that make up latest.Tree.
	graftedFrom string
	latest      gittype.Snapshot
	began       time.Time
}

func (v *view) discard() {
	v.git.remove()
	v.git, v.origin, v.tree, v.graftedFrom, v.began = gitDir{}, "", "", "", time.Time{}
}

// refresh brings the index and v.tree up to date, and returns the paths of nested repositories.
func (v *view) refresh(ctx context.Context, repo repository) (nested []string, err error) {
	config, err := readSettings(ctx, repo)
	if err != nil {
		return nil, err
	}
	var paths []string
	origin := originOf(repo, config)
	reuse := origin == v.origin && touch(v.git.path)
	if reuse {
		if paths, err = v.differingPaths(ctx); err != nil {
			return nil, err
		}
	}
	// Our index holds untracked files too, and new rules may ignore some of them.
	if !reuse || slices.ContainsFunc(paths, isIgnoreFile) {
		if err := v.restart(ctx, repo, config); err != nil {
			return nil, err
		}
		v.origin = origin
		if paths, err = v.differingPaths(ctx); err != nil {
			return nil, err
		}
	}
	return v.record(ctx, paths)
}

func isIgnoreFile(file string) bool { return path.Base(file) == ".gitignore" }

func originOf(repo repository, config settings) string {
	var stamps []string
	files := []string{filepath.Join(repo.ownDir, "index")}
	for _, name := range mirroredFiles {
		files = append(files, filepath.Join(repo.commonDir, name))
	}
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			stamps = append(stamps, file, sizeAndTime(info))
		}
	}
	return fmt.Sprint(repo, config, stamps)
}

func sizeAndTime(info fs.FileInfo) string { return fmt.Sprint(info.Size(), info.ModTime().UnixNano()) }

// restart copies the user's index. It drops the submodules, so that git never enters one itself and
// lists them as it does any nested repository.
func (v *view) restart(ctx context.Context, repo repository, config settings) (err error) {
	v.discard()
	if v.git, err = mirror(filepath.Dir(v.store), repo, config); err != nil {
		return err
	}
	v.git.objects = v.store
	submodules, err := v.git.submodules(ctx)
	if err != nil {
		return err
	}
	var removals []string
	for _, submodule := range submodules {
		removals = append(removals, v.git.removal(submodule))
	}
	return v.git.setEntries(ctx, removals)
}

// differingPaths lists what the index lacks or may have wrong: the two halves of `git status`.
// A nested repository ends in a slash.
func (v *view) differingPaths(ctx context.Context) ([]string, error) {
	var changed, untracked []string
	var group errgroup.Group
	group.Go(func() (err error) {
		changed, err = v.git.list(ctx, "diff-files", "-z", "--name-only", "--ignore-submodules=all")
		return err
	})
	group.Go(func() (err error) {
		untracked, err = v.git.list(ctx, "ls-files", "-z", "--others", "--exclude-standard")
		return err
	})
	err := group.Wait()
	return append(changed, untracked...), err
}

// record puts the present state of paths into the index.
func (v *view) record(ctx context.Context, paths []string) (nested []string, err error) {
	var entries, readable []string
	ours := filepath.Dir(v.store) + string(filepath.Separator)
	realDirs := map[string]bool{}
	for _, file := range paths {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		full := filepath.Join(v.git.workTree, file)
		if strings.HasPrefix(full, ours) || !filepath.IsLocal(file) {
			continue
		}
		if dir, ok := strings.CutSuffix(file, "/"); ok {
			nested = append(nested, dir)
			continue
		}
		info, err := os.Lstat(full)
		switch {
		case err != nil, info.Mode().Type()&^fs.ModeSymlink != 0, !isRealDir(v.git.workTree, filepath.Dir(file), realDirs):
			entries = append(entries, v.git.removal(file))
			v.origin = "" // if the file is tracked but ignored, only the user's index can bring it back
		case info.Mode().IsRegular() && (info.Size() > MaxFileBytes || !canRead(full)):
			stamp := fmt.Sprintf("%s%x", stampPrefix, sha256.Sum256([]byte(sizeAndTime(info))))
			entries = append(entries, "100644 "+stamp[:len(v.git.noObject())]+"\t"+file)
		default:
			readable = append(readable, file)
		}
	}
	if v.tree != "" && len(entries)+len(readable) == 0 {
		return nested, nil
	}
	if err := v.git.setEntries(ctx, entries); err != nil {
		return nil, err
	}
	if _, err := v.git.feed(ctx, readable, "update-index", "--add", "--remove", "--replace", "-z", "--stdin"); err != nil {
		return nil, err
	}
	v.tree, err = v.git.writeTree(ctx)
	return nested, err
}

// isRealDir reports whether the local path dir is reached from root without a symbolic link.
func isRealDir(root, dir string, known map[string]bool) bool {
	if dir == "." {
		return true
	}
	if _, ok := known[dir]; !ok {
		info, err := os.Lstat(filepath.Join(root, dir))
		known[dir] = err == nil && info.IsDir() && isRealDir(root, filepath.Dir(dir), known)
	}
	return known[dir]
}

func canRead(file string) bool {
	opened, err := os.OpenFile(file, readFlags, 0)
	return err == nil && opened.Close() == nil
}

// graft returns v.tree with the nested trees added at their paths.
func (v *view) graft(ctx context.Context, nested map[string]string, borrowed []string) (string, error) {
	from := fmt.Sprint(v.tree, nested)
	if from == v.graftedFrom {
		return v.latest.Tree, nil
	}
	v.graftedFrom = from
	if len(nested) == 0 {
		return v.tree, nil
	}
	whole := v.git
	whole.index, whole.borrowed = v.git.index+"-whole", borrowed
	if err := copyMetadata(v.git.index, whole.index); err != nil {
		return "", err
	}
	var entries []string
	for dir, tree := range nested {
		inner, err := whole.list(ctx, "ls-tree", "-r", "-z", tree)
		if err != nil {
			return "", err
		}
		for _, entry := range inner {
			entries = append(entries, strings.Replace(entry, "\t", "\t"+dir+"/", 1))
		}
	}
	if err := whole.setEntries(ctx, entries); err != nil {
		return "", err
	}
	return whole.writeTree(ctx)
}
