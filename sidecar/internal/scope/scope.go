// Package scope reads the globs that say which files a run may change, and holds changes to them.
package scope

import (
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
)

// ignoresCase is set where a file can be opened by its name in any letter case.
var ignoresCase = runtime.GOOS == "windows" || runtime.GOOS == "darwin"

// Parse returns a scope with each glob in one form: from dir, with slashes.
func Parse(typed run.Scope, dir string) (parsed run.Scope, err error) {
	if parsed.Write, err = parseAll("writeScope", typed.Write, dir, strings.HasPrefix); err == nil {
		parsed.Excluded, err = parseAll("excludedPaths", typed.Excluded, dir, strings.Contains)
	}
	return parsed, err
}

// parseAll takes a name with a star where has finds one to mean any depth. A writeScope of "app*" must not.
func parseAll(name string, typed []string, dir string, has func(glob, star string) bool) ([]string, error) {
	var globs []string
	for _, each := range typed {
		glob := strings.TrimSpace(each)
		if filepath.IsAbs(glob) {
			glob = relativeTo(dir, glob)
		}
		switch glob = filepath.ToSlash(glob); {
		case glob == "" || strings.HasPrefix(glob, "!") || !doublestar.ValidatePattern(glob):
			return nil, fault.New(fault.Invalid, `%s has %q, which is no glob; write one such as "src" or "**/*_test.go", with no "!"`, name, each)
		case path.IsAbs(glob) || filepath.IsAbs(glob) || strings.HasPrefix(path.Clean(glob)+"/", "../"):
			return nil, fault.New(fault.Invalid, "%s has %q, which is outside the run's folder, %s; give a glob from there", name, each, dir)
		}
		// As in .gitignore, "*.md" means such a file at any depth.
		if has(glob, "*") && !strings.Contains(strings.TrimSuffix(glob, "/"), "/") {
			glob = "**/" + glob
		}
		glob = path.Clean(glob)
		globs = append(globs, glob)
		if target := throughLinks(dir, glob); target != glob {
			globs = append(globs, target)
		}
	}
	return globs, nil
}

// throughLinks resolves the links that a glob spells out, since a write there changes a file of another name.
func throughLinks(dir, glob string) string {
	top, err := file.Resolve(dir)
	for named := glob; err == nil && named != "."; named = path.Dir(named) {
		if target, err := file.Resolve(filepath.Join(top, named)); err == nil {
			if relative, err := filepath.Rel(top, target); err == nil {
				return path.Join(filepath.ToSlash(relative), glob[len(named):])
			}
		}
	}
	return glob
}

// relativeTo returns an absolute glob from dir, by whichever of its names, or else unchanged.
func relativeTo(dir, glob string) string {
	resolved, _ := file.Resolve(dir)
	for _, base := range []string{dir, resolved} {
		if relative, err := filepath.Rel(base, glob); err == nil && filepath.IsLocal(relative) {
			return relative
		}
	}
	return glob
}

// Allows reports whether a file, named from the run's folder with slashes, may be changed.
func Allows(scope run.Scope, name string) bool {
	inside := !strings.HasPrefix(name, "../")
	return (len(scope.Write) == 0 || inside && matchesAny(scope.Write, name)) && !matchesAny(scope.Excluded, name)
}

// Guards reports whether an excluded glob names a file or folder that git ignores, or something in
// it. A glob for all of a folder does not, or what tools leave there would be a breach.
func Guards(scope run.Scope, name string) bool {
	return slices.ContainsFunc(scope.Excluded, func(glob string) bool {
		glob, name := foldCase(glob), foldCase(name)
		return strings.HasPrefix(glob+"/", name+"/") || doublestar.MatchUnvalidated(strings.TrimSuffix(glob, "/**"), name) && !strings.HasSuffix(glob, "/*")
	})
}

// matchesAny takes a glob that matches a folder to match all that is in it.
func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		glob, name := foldCase(glob), foldCase(name)
		if glob == "." {
			return !strings.HasPrefix(name, "../")
		}
		// A name such as app/[id]/page.tsx is also a glob, which does not match itself.
		return strings.HasPrefix(name+"/", glob+"/") || doublestar.MatchUnvalidated(glob, name) || doublestar.MatchUnvalidated(glob+"/**", name)
	})
}

func foldCase(text string) string {
	if ignoresCase {
		return strings.ToLower(text)
	}
	return text
}
