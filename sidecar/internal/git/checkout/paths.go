package checkout

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/gittype"

	"golang.org/x/text/unicode/norm"
)

// load reads the files that steps touch, and finds those that must not be written.
func (m *merge) load(ctx context.Context, steps [][]gittype.Change) error {
	m.start, m.barred = map[string]gittype.Version{}, map[string]string{}
	changes := slices.Concat(steps...)
	for _, change := range changes {
		m.start[change.Path] = gittype.Version{}
		if m.rules.Refuse != nil && m.barred[change.Path] == "" {
			m.barred[change.Path] = m.rules.Refuse(change)
		}
	}
	for name := range m.start {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if m.barred[name] == "" {
			m.barred[name] = m.whyUnreachable(name)
		}
		if m.barred[name] != "" {
			continue
		}
		version, err := m.objects.Capture(m.root, name)
		if err != nil {
			return err
		}
		if m.start[name] = version; version.Lost {
			m.barred[name] = "it cannot be read, or is over 256 MiB"
		}
	}
	m.forgetAliases(changes)
	return nil
}

func (m *merge) whyUnreachable(name string) string {
	if !git.IsWorkingPath(name) {
		return "it is outside the checkout, or in a git directory"
	}
	if obstacle := m.obstacle(name); obstacle != "" {
		if _, changes := m.start[obstacle]; changes {
			return ""
		}
		return m.describeObstacle(obstacle)
	}
	for _, dir := range parents(name) {
		if m.has(dir+"/HEAD") && (m.has(dir+"/commondir") || m.has(dir+"/objects") && m.has(dir+"/refs")) {
			return dir + " is a git directory"
		}
	}
	return ""
}

func (c *Checkout) describeObstacle(name string) string {
	if info, err := c.root.Lstat(name); err == nil && !info.Mode().IsRegular() {
		return name + " is a link, and nothing is written through one"
	}
	return name + " is a file, not a directory"
}

// forgetAliases treats a file that is to be added as absent if it is only another spelling of one
// that is to be deleted, as where letter case does not count.
func (m *merge) forgetAliases(changes []gittype.Change) {
	fold := func(name string) string { return strings.ToLower(norm.NFC.String(name)) }
	deleted := map[string]string{}
	for _, change := range changes {
		if !change.After.Exists() && m.start[change.Path].Exists() {
			deleted[fold(change.Path)] = change.Path
		}
	}
	for _, change := range changes {
		if other := deleted[fold(change.Path)]; other != "" && other != change.Path && !change.Before.Exists() && m.sameFile(other, change.Path) {
			m.start[change.Path] = gittype.Version{}
		}
	}
}

func (c *Checkout) sameFile(a, b string) bool {
	first, err1 := c.root.Lstat(a)
	second, err2 := c.root.Lstat(b)
	return err1 == nil && err2 == nil && os.SameFile(first, second)
}

// remains reports whether a path that the steps touch holds a file once the plan is written.
func (m *merge) remains(name string) bool {
	if m.leftAlone(name) {
		return m.start[name].Exists() || m.barred[name] != "" && m.has(name)
	}
	return m.result[name].Exists()
}

// checkRoom refuses the new files for which a file or a directory is in the way.
func (m *merge) checkRoom() {
	for _, name := range slices.Sorted(maps.Keys(m.result)) {
		if m.start[name].Exists() || !m.result[name].Exists() || m.leftAlone(name) {
			continue
		}
		if at := slices.IndexFunc(parents(name), m.remains); at >= 0 {
			m.refuse(name, m.describeObstacle(parents(name)[at]))
		} else if other := m.occupant(name); other != "" {
			m.refuse(name, fmt.Sprintf("%s is in its way", other))
		}
	}
}

// occupant returns something at or under name that the plan does not delete, or "".
func (m *merge) occupant(name string) string {
	if m.obstacle(name) != "" {
		return ""
	}
	info, err := m.root.Lstat(name)
	if err != nil || isFileOrLink(info) {
		return ""
	}
	if !info.IsDir() {
		return "a pipe, socket or device"
	}
	var found string
	_ = fs.WalkDir(m.root.FS(), name, func(inner string, entry fs.DirEntry, err error) error {
		if err != nil || path.Base(inner) == ".git" || !entry.IsDir() && (!m.start[inner].Exists() || m.remains(inner)) {
			found = inner
			return fs.SkipAll
		}
		return nil
	})
	return found
}
