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

	// cwd is as it was given, and realRoot has its links resolved.
	cwd, realRoot string
}

// PlaceOf locates cwd. It runs no git.
func PlaceOf(cwd string) Place {
	if repo, _, err := findRepository(cwd); err == nil {
		return PlaceIn(repo.root, cwd)
	}
	return PlaceIn(cwd, cwd)
}

// PlaceIn locates cwd under a root that is known. Either may be gone.
func PlaceIn(root, cwd string) Place {
	place := Place{Root: root, cwd: cwd, realRoot: realAsFarAsKnown(root)}
	place.Subdir = cmp.Or(inside(place.realRoot, realAsFarAsKnown(cwd)), ".")
	return place
}

// Path returns, from Root, the file that a file tool writes when given a path. One outside Root is absolute.
func (p Place) Path(given string) string {
	full := realAsFarAsKnown(resolve(p.cwd, given))
	return filepath.ToSlash(cmp.Or(inside(p.realRoot, full), full))
}

// Full is the reverse of [Place.Path].
func (p Place) Full(path string) string { return resolve(p.realRoot, path) }

// realAsFarAsKnown resolves the links in as much of a path as exists.
func realAsFarAsKnown(path string) string {
	if resolved, err := realPath(path); err == nil {
		return resolved
	}
	if dir := filepath.Dir(path); dir != path {
		return filepath.Join(realAsFarAsKnown(dir), filepath.Base(path))
	}
	return path
}
