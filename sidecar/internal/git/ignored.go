package git

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
)

// Ignored returns those of the paths, from the place's root, that git does not show. Where it does
// not show the place's own directory either, or there is no repository, nothing counts as ignored.
func (s *Store) Ignored(ctx context.Context, place Place, paths []string) (map[string]bool, error) {
	top, ok := repositoryAt(place.Root)
	if !ok || len(paths) == 0 {
		return map[string]bool{}, nil
	}
	subdir := filepath.ToSlash(place.Subdir)
	asked, ignored := map[repository][]string{}, map[string]bool{}
	if subdir != "." {
		asked[top] = []string{subdir}
	}
	for _, name := range paths {
		ignored[name] = inGitDir(name)
		// A nested repository has rules of its own, and is itself subject to those above it.
		for below, dir := name, filepath.Dir(name); below != "."; dir = filepath.Dir(dir) {
			if repo, ok := repositoryAt(filepath.Join(place.Root, dir)); ok {
				asked[repo], below = append(asked[repo], filepath.ToSlash(below)), dir
			} else if dir == "." {
				break
			}
		}
	}
	hidden := map[string]bool{}
	for repo, names := range asked {
		found, err := s.ignoredIn(ctx, repo, strings.TrimPrefix(filepath.ToSlash(inside(place.Root, repo.root))+"/", "./"), names)
		if err != nil {
			return nil, err
		}
		for _, name := range found {
			hidden[name] = true
		}
	}
	for _, name := range paths {
		ignored[name] = ignored[name] || covers(hidden, name) && (!hidden[subdir] || !strings.HasPrefix(name, subdir+"/"))
	}
	return ignored, nil
}

func inGitDir(name string) bool {
	return slices.Contains(strings.Split(strings.ToLower(name), "/"), ".git")
}

func (s *Store) ignoredIn(ctx context.Context, repo repository, prefix string, names []string) ([]string, error) {
	config, err := readSettings(ctx, repo)
	if err != nil {
		return nil, err
	}
	g, err := mirror(s.ScratchDir(), repo, config)
	if err != nil {
		return nil, err
	}
	defer g.remove()
	local := make([]string, len(names))
	for i, name := range names {
		local[i] = strings.TrimPrefix(name, prefix)
	}
	found, err := g.ignored(ctx, local)
	return prefixed(prefix, found), errors.Join(err, ctx.Err())
}
