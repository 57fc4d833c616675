package git

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"dsh-mcp/sidecar/internal/fault"
)

const tablesDir = "reftable"

func (s refStore) isReftable() bool { return exists(filepath.Join(s.repo.commonDir, tablesDir)) }

// inTables runs git in a private git directory whose refs are, through a link, those in dir.
func (s refStore) inTables(ctx context.Context, dir string, args ...string) (string, error) {
	tables := filepath.Join(dir, tablesDir)
	if !isDir(tables) {
		return "", errors.New(tables + " is not a directory")
	}
	g, err := newGitDir(s.scratch, s.config)
	if err != nil {
		return "", err
	}
	defer g.remove()
	g.borrowed = []string{s.repo.objects()}
	config := "[core]\nrepositoryformatversion = 1\nlogAllRefUpdates = false\n[reftable]\nlockTimeout = 5000\n[extensions]\nrefStorage = reftable\n"
	if s.config.sha256 {
		config += "objectformat = sha256\n"
	}
	if err := errors.Join(g.write("config", config), os.Symlink(tables, filepath.Join(g.path, tablesDir))); err != nil {
		return "", err
	}
	out, err := g.run(ctx, "", args...)
	if err != nil && strings.Contains(err.Error(), "refstorage") {
		return "", fault.New(fault.Invalid, "%s uses reftable, which the git on the Harness's PATH cannot read; install git 2.45 or later", s.repo.commonDir)
	}
	return out, err
}

func (s refStore) readTables(ctx context.Context) (refs, error) {
	out, err := s.inTables(ctx, s.repo.commonDir, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes")
	found := refs{}
	for line := range strings.Lines(out) {
		id, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		found[name] = id
	}
	return found, err
}

func (s refStore) readTableHead(ctx context.Context, ownDir string) (string, error) {
	ref, err := s.inTables(ctx, ownDir, "symbolic-ref", "--quiet", "--no-recurse", "HEAD")
	if !answeredNo(err) {
		return "ref: " + strings.TrimSpace(ref), err
	}
	id, err := s.inTables(ctx, ownDir, "rev-parse", "--verify", "HEAD")
	return strings.TrimSpace(id), err
}

func (s refStore) tableHeadFiles(ctx context.Context, ref string) (map[string]string, error) {
	dir := filepath.Join(s.scratch, "head")
	if err := os.MkdirAll(filepath.Join(dir, tablesDir), 0o700); err != nil {
		return nil, err
	}
	if _, err := s.inTables(ctx, dir, "symbolic-ref", "HEAD", ref); err != nil {
		return nil, err
	}
	// These two are what git writes, to keep its older versions out.
	files := map[string]string{"HEAD": "ref: refs/heads/.invalid\n", "refs/heads": "this repository uses the reftable format\n"}
	for _, name := range entriesOf(dir, []string{tablesDir}) {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		files[name] = string(content)
	}
	return files, nil
}
