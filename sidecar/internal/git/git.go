package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/fault"
)

// MaxDiffBytes is the size past which a diff, or any other output of git, is refused.
const MaxDiffBytes = 32 << 20

// errTooLarge reaches a user only for a list of files, since a patch makes itself smaller.
var errTooLarge = fault.New(fault.LimitExceeded,
	"git's list of the files takes more than %d MiB; have git ignore what is generated, or work in a smaller repository", MaxDiffBytes>>20)

// copiedKeys are the settings that say how files are stored. None of them names a program.
const copiedKeys = `^(core\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode|longpaths|` +
	`trustctime|checkstat|excludesfile|attributesfile)|extensions\.objectformat)$`

// settings is the part of a repository's configuration that a gitDir takes over.
type settings struct {
	sha256 bool
	// core holds "key=value" entries in git's order, where the last one wins.
	core []string
}

// readSettings is the first use of git on a repository, so it also checks that git may be used there.
func readSettings(ctx context.Context, repo repository) (settings, error) {
	if err := CheckVersion(ctx); err != nil {
		return settings{}, err
	}
	if err := checkOwner(ctx, repo); err != nil {
		return settings{}, err
	}
	entries, err := readConfig(ctx, repo, "--get-regexp", copiedKeys)
	var found settings
	for _, entry := range entries {
		if format, ok := strings.CutPrefix(entry, "extensions.objectformat="); ok {
			found.sha256 = format == "sha256"
		} else {
			found.core = append(found.core, entry)
		}
	}
	return found, err
}

// readConfig queries a repository's real configuration, and returns "key=value" entries.
func readConfig(ctx context.Context, repo repository, query ...string) ([]string, error) {
	out, err := runGit(ctx, repo.root, environment("GIT_CONFIG_"), append([]string{"--git-dir=" + repo.ownDir, "config", "-z"}, query...)...)
	if answeredNo(err) {
		return nil, nil
	}
	entries := records(out)
	for i, entry := range entries {
		entries[i] = strings.Replace(entry, "\n", "=", 1)
	}
	return entries, err
}

// gitDir is a private git directory. See the package comment.
type gitDir struct {
	settings
	path string
	// workTree, objects and index default to places inside path.
	workTree, objects, index string
	borrowed                 []string
}

func openGitDir(path string, config settings) gitDir {
	return gitDir{
		settings: config, path: path,
		workTree: filepath.Join(path, "empty"), objects: filepath.Join(path, "objects"), index: filepath.Join(path, "index"),
	}
}

// newGitDir makes an empty git directory in parent. The caller removes it.
func newGitDir(parent string, config settings) (gitDir, error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return gitDir{}, err
	}
	path, err := os.MkdirTemp(parent, "git-")
	if err != nil {
		return gitDir{}, err
	}
	g := openGitDir(path, config)
	for _, name := range []string{"refs", "info", "objects", "empty"} {
		err = errors.Join(err, os.Mkdir(filepath.Join(path, name), 0o700))
	}
	format := ""
	if config.sha256 {
		format = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
	}
	if err = errors.Join(err, g.write("HEAD", "ref: refs/heads/none\n"), g.write("config", format)); err != nil {
		g.remove()
	}
	return g, err
}

// mirroredFiles are the shared files of a repository that a gitDir needs to see it as git does.
var mirroredFiles = []string{"info/exclude", "info/attributes", "shallow"}

// mirror makes a git directory in parent that shows repo's files, objects and index.
func mirror(parent string, repo repository, config settings) (gitDir, error) {
	g, err := newGitDir(parent, config)
	if err != nil {
		return g, err
	}
	g.workTree, g.borrowed = repo.root, []string{repo.objects()}
	for _, name := range mirroredFiles {
		err = errors.Join(err, copyMetadata(filepath.Join(repo.commonDir, name), filepath.Join(g.path, name)))
	}
	entries, _ := os.ReadDir(repo.ownDir) // without the directory there is no index to copy
	for _, entry := range entries {
		if name := entry.Name(); name == "index" || strings.HasPrefix(name, "sharedindex.") {
			err = errors.Join(err, copyMetadata(filepath.Join(repo.ownDir, name), filepath.Join(g.path, name)))
		}
	}
	if err != nil {
		g.remove()
	}
	return g, err
}

func (g gitDir) write(name, content string) error {
	return os.WriteFile(filepath.Join(g.path, name), []byte(content), 0o600)
}

// remove deletes the directory. What it cannot delete is only scratch.
func (g gitDir) remove() { _ = os.RemoveAll(g.path) }

// noObject is the id that stands for a missing file.
func (g gitDir) noObject() string {
	if g.sha256 {
		return strings.Repeat("0", 64)
	}
	return strings.Repeat("0", 40)
}

var cQuoter = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`)

// cQuote quotes a path the way git reads it in patches and lists of directories.
func cQuote(path string) string { return `"` + cQuoter.Replace(path) + `"` }

func (g gitDir) run(ctx context.Context, stdin string, args ...string) (string, error) {
	var out boundedBuffer
	return out.result(g.stream(ctx, stdin, &out, args...))
}

// stream is run for output of any size.
func (g gitDir) stream(ctx context.Context, stdin string, stdout io.Writer, args ...string) error {
	var borrowed, options []string
	for _, dir := range g.borrowed {
		borrowed = append(borrowed, cQuote(dir))
	}
	for _, entry := range slices.Concat(g.core, []string{"core.safecrlf=false", "core.splitIndex=false", "core.untrackedCache=false"}) {
		options = append(options, "-c", entry)
	}
	// The global configuration is a file that does not exist, since some Windows builds cannot read NUL.
	env := append(environment(),
		"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+filepath.Join(g.path, "no-config"), "GIT_OPTIONAL_LOCKS=0",
		"GIT_DIR="+g.path, "GIT_WORK_TREE="+g.workTree, "GIT_INDEX_FILE="+g.index, "GIT_OBJECT_DIRECTORY="+g.objects,
		"GIT_ALTERNATE_OBJECT_DIRECTORIES="+strings.Join(borrowed, string(os.PathListSeparator)))
	return streamGit(ctx, g.workTree, env, stdin, stdout, append(options, args...)...)
}

// list runs a command whose output is records that end in NUL.
func (g gitDir) list(ctx context.Context, args ...string) ([]string, error) {
	out, err := g.run(ctx, "", args...)
	return records(out), err
}

// feed runs a command on records that end in NUL, unless there are none.
func (g gitDir) feed(ctx context.Context, input []string, args ...string) ([]string, error) {
	if len(input) == 0 {
		return nil, nil
	}
	out, err := g.run(ctx, strings.Join(input, "\x00")+"\x00", args...)
	return records(out), err
}

// setEntries edits the index. An entry is "MODE ID\tPATH"; mode 0 removes the path.
func (g gitDir) setEntries(ctx context.Context, entries []string) error {
	_, err := g.feed(ctx, entries, "update-index", "-z", "--index-info")
	return err
}

func (g gitDir) writeTree(ctx context.Context) (string, error) {
	out, err := g.run(ctx, "", "write-tree", "--missing-ok")
	return strings.TrimSpace(out), err
}

func (g gitDir) emptyTree(ctx context.Context) (string, error) {
	out, err := g.run(ctx, "", "hash-object", "-t", "tree", "--stdin")
	return strings.TrimSpace(out), err
}

// withAttribute returns those of paths that have a value for an attribute which the query, for
// `git check-attr`, names.
func (g gitDir) withAttribute(ctx context.Context, paths []string, query ...string) (found []string, err error) {
	if len(paths) == 0 {
		return nil, nil
	}
	out, err := g.run(ctx, strings.Join(paths, "\x00")+"\x00", append([]string{"check-attr", "-z", "--stdin"}, query...)...)
	// An answer is a path, an attribute and its value, which may be empty.
	for answer := range slices.Chunk(strings.Split(out, "\x00"), 3) {
		if len(answer) == 3 && !slices.Contains([]string{"unspecified", "unset", "set"}, answer[2]) {
			found = append(found, answer[0])
		}
	}
	return found, err
}

// filtered returns those of paths that git stores in another form than they have on disk.
func (g gitDir) filtered(ctx context.Context, paths []string, options ...string) ([]string, error) {
	return g.withAttribute(ctx, paths, append(options, "filter", "working-tree-encoding")...)
}

// ignored returns those of paths that the ignore rules cover and the index does not hold.
func (g gitDir) ignored(ctx context.Context, paths []string) ([]string, error) {
	literal := make([]string, len(paths))
	for i, path := range paths {
		literal[i] = "./" + path // a leading colon would be pathspec magic
	}
	found, err := g.feed(ctx, literal, "check-ignore", "-z", "--stdin")
	if answeredNo(err) {
		return nil, nil
	}
	for i, path := range found {
		found[i] = strings.TrimPrefix(path, "./")
	}
	return found, err
}

func records(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}

// environment is ours without git's own variables, but for those with a prefix to keep.
func environment(keep ...string) []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(strings.ToUpper(entry), "GIT_") &&
			!slices.ContainsFunc(keep, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
}

func runGit(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	var out boundedBuffer
	return out.result(streamGit(ctx, dir, env, "", &out, args...))
}

func streamGit(ctx context.Context, dir string, env []string, stdin string, stdout io.Writer, args ...string) error {
	cmd := exec.CommandContext(ctx, "git", append([]string{"--no-pager"}, args...)...)
	var stderr boundedBuffer
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, env, stdout, &stderr, 5*time.Second
	if stdin != "" {
		cmd.Stdin = strings.NewReader(stdin)
	}
	switch err := cmd.Run(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return fault.New(fault.Invalid, "git is not on the Harness's PATH; install git and restart the Harness")
	default:
		return fmt.Errorf("git failed (%w): %s", err, textcut.Tail(strings.TrimSpace(stderr.kept.String()), 500))
	}
}

// answeredNo reports whether git ended with status 1, which is how its queries say "none".
func answeredNo(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == 1
}

type boundedBuffer struct {
	kept       bytes.Buffer
	overflowed bool
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.kept.Len()+len(p) > MaxDiffBytes {
		b.overflowed = true
		return 0, errTooLarge
	}
	return b.kept.Write(p)
}

// result returns the output of a command that ended with err.
func (b *boundedBuffer) result(err error) (string, error) {
	if b.overflowed {
		return "", errTooLarge
	}
	if err != nil {
		return "", err
	}
	return b.kept.String(), nil
}
