package git

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"dsh-mcp/sidecar/internal/fault"
)

// minVersion is the first git that can be told to ignore the user's global configuration.
var minVersion = []int{2, 32}

// goodPaths holds the values of PATH under which a git that is new enough was found.
var goodPaths sync.Map

// CheckVersion fails unless the git on PATH is new enough.
func CheckVersion(ctx context.Context) error {
	path := os.Getenv("PATH")
	if _, ok := goodPaths.Load(path); ok {
		return nil
	}
	out, err := runGit(ctx, "", environment(), "version")
	if err != nil {
		return err
	}
	version := make([]int, 2)
	if _, err := fmt.Sscanf(out, "git version %d.%d", &version[0], &version[1]); err != nil || slices.Compare(version, minVersion) < 0 {
		return fault.New(fault.Invalid, "the Harness's PATH has %q, and git %d.%d or later is needed; install it and restart the Harness",
			strings.TrimSpace(out), minVersion[0], minVersion[1])
	}
	goodPaths.Store(path, true)
	return nil
}

// checkOwner refuses another user's repository where git would. Git itself makes that check only
// when it looks for a repository, and we name ours.
func checkOwner(ctx context.Context, repo repository) error {
	if !slices.ContainsFunc([]string{repo.root, repo.ownDir}, func(dir string) bool {
		info, err := os.Stat(dir)
		return err == nil && !ownedByUs(info)
	}) {
		return nil
	}
	_, err := runGit(ctx, repo.root, environment("GIT_CONFIG_"), "rev-parse", "--git-dir")
	if err != nil && strings.Contains(err.Error(), "safe.directory") {
		return fault.New(fault.Invalid, "%s belongs to another user, so git does not trust it; if you do, add it to git's safe.directory setting", repo.root)
	}
	return ctx.Err()
}
