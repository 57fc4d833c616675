// Package gittype holds the values of package git that are stored with a run. It does no I/O.
package gittype

// Snapshot says that the working files of a repository were noted. Only those that version 0.1.0
// stored have more than Root.
type Snapshot struct {
	// Root is the repository's top directory, with symbolic links resolved.
	Root string `json:"root"`
	Tree string `json:"tree,omitempty"`
	// Store names our directory that holds the objects that the tree added.
	Store string `json:"store,omitempty"`
	// Borrowed lists the object directories of the repository and of those nested in it.
	Borrowed []string `json:"borrowed,omitempty"`
}

// Worktree is a linked git worktree on a branch of its own.
type Worktree struct {
	Path   string `json:"path"`
	Branch string `json:"branch"`
	// Repo is the checkout that it was made from, and Base the commit that its branch started at, if any.
	Repo string `json:"repo"`
	Base string `json:"base"`
	// Cwd is the directory in Path that matches the one it was made from.
	Cwd string `json:"cwd"`
	// LeftBehind names what was not copied: the ignored entries at the top and in Cwd, and unreadable files.
	LeftBehind []string `json:"leftBehind,omitempty"`
	// AsStored names the files of a chosen base that only running their filter would make readable.
	AsStored []string `json:"asStored,omitempty"`
}
