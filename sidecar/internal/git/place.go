package git

import (
	"cmp"
	"path/filepath"
)

// Place is a working directory as a patch sees it.
type Place struct {
	// Root is the top of the repository that holds the directory, else the directory itself.
	// In a repository git reads a patch's paths from there, wherever it is run.
	Root string
	// Subdir leads from Root to the directory.
	Subdir string

	cwd, realRoot string
}

// PlaceOf locates cwd. It runs no git.
func PlaceOf(cwd string) Place {
	if repo, subdir, err := findRepository(cwd); err == nil {
		return Place{Root: repo.root, Subdir: subdir, cwd: cwd, realRoot: repo.root}
	}
	realRoot, _ := realPath(cwd) // without it, only paths spelled like cwd count as inside
	return Place{Root: cwd, Subdir: ".", cwd: cwd, realRoot: realRoot}
}

// Path returns, from Root, the path that a file tool was given. One outside Root is absolute.
func (p Place) Path(given string) string {
	full := resolve(p.cwd, given)
	if relative := inside(p.cwd, full); relative != "" {
		return filepath.ToSlash(filepath.Join(p.Subdir, relative))
	}
	return filepath.ToSlash(cmp.Or(inside(p.realRoot, full), full))
}
