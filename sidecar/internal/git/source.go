package git

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"dsh-mcp/sidecar/internal/fault"
)

// source is a checkout of the user's, open for reading: to fill a worktree, or to list its pending work.
type source struct {
	refStore
	// git sees the checkout's files, and has a copy of its index.
	git   gitDir
	index *index
	// known are its refs, with HEAD.
	known refs
	// sparse holds the settings, as "key=value", that go with the patterns of a sparse checkout.
	sparse   []string
	patterns string
}

// openSource keeps its files in scratch, which the caller removes.
func openSource(ctx context.Context, scratch string, repo repository) (*source, error) {
	config, err := readSettings(ctx, repo)
	if err != nil {
		return nil, err
	}
	s := &source{refStore: refStore{repo, config, scratch}}
	if s.known, err = s.readRefs(ctx); err != nil {
		return nil, err
	}
	if s.git, err = mirror(scratch, repo, config); err != nil {
		return nil, err
	}
	if s.index, err = readIndex(ctx, s.git); err != nil {
		return nil, err
	}
	patterns, info, err := readMetadata(filepath.Join(repo.ownDir, sparseFile))
	if err != nil || info == nil {
		return s, err
	}
	s.patterns = string(patterns)
	s.sparse, err = readConfig(ctx, repo, "--type=bool", "--get-regexp", `^core\.sparsecheckout(cone)?$`)
	return s, err
}

// head returns the commit that is checked out, or "" before the first one.
func (s *source) head() string { return s.known.resolve("ref: HEAD") }

// commit returns the id of the commit that the user named.
func (s *source) commit(ctx context.Context, name string) (string, error) {
	var packed strings.Builder
	for ref, value := range s.known {
		if id := s.known.resolve(value); id != "" && ref != "HEAD" {
			fmt.Fprintf(&packed, "%s %s\n", id, ref)
		}
	}
	err := s.git.write("packed-refs", packed.String())
	if head := s.head(); head != "" {
		err = errors.Join(err, s.git.write("HEAD", head+"\n"))
	}
	if err != nil {
		return "", err
	}
	out, err := s.git.run(ctx, "", "rev-parse", "--verify", "--quiet", "--end-of-options", name+"^{commit}")
	if id := objectID.FindString(strings.TrimSpace(out)); id != "" || ctx.Err() != nil {
		return id, err
	}
	fetch := "fetch"
	if exists(filepath.Join(s.repo.commonDir, "shallow")) {
		fetch += " --unshallow"
	}
	return "", fault.New(fault.Invalid, "base %.200q is no commit of %s; name a branch, a tag or a commit id. Nothing is fetched: "+
		"if only the remote has it, run `%s %s` first", name, s.repo.root, gitIn(s.repo.root), fetch)
}
