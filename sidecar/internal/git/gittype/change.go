package gittype

import "io/fs"

// The modes of a [Version], as git writes them.
const (
	Regular    = "100644"
	Executable = "100755"
	Link       = "120000"
)

// Version is one state of a file. The zero value is a file that does not exist.
type Version struct {
	Mode string `json:"mode,omitempty"`
	// ID is the SHA-1 blob id of the bytes on disk, with no filter or line-end conversion applied.
	ID   string `json:"id,omitempty"`
	Size int64  `json:"size,omitempty"`
	// Lost means that the file existed but its bytes are not kept. ID then only tells versions apart.
	Lost bool `json:"lost,omitempty"`
}

// Exists reports whether there is a file.
func (v Version) Exists() bool { return v.Mode != "" }

// Same reports whether two versions have one mode and one content.
func (v Version) Same(other Version) bool { return v.Mode == other.Mode && v.ID == other.ID }

// Who made a [Change].
const (
	// ByTool means that a file tool of the agent wrote the file.
	ByTool = "tool"
	// ByCommand means that it changed while a command ran, so it might be someone else's.
	ByCommand = "command"
	// ByShared means that someone else is known to have changed it too.
	ByShared = "shared"
)

// Change is what happened to one path. A renamed file is one that went and one that came.
type Change struct {
	// Path has forward slashes. It starts from the root, and is absolute for a file outside it.
	Path   string  `json:"path"`
	Before Version `json:"before,omitzero"`
	After  Version `json:"after,omitzero"`
	By     string  `json:"by,omitempty"`
	// Filtered means that git stores other bytes than the file has, as under Git LFS or git-crypt.
	Filtered bool `json:"filtered,omitempty"`
	// Ignored means that git did not show the file, whose content may therefore be private.
	Ignored bool `json:"ignored,omitempty"`
	// Permissions are those that a deleted file had, if they are known.
	Permissions fs.FileMode `json:"permissions,omitempty"`
	// BeforeTime is the modification time that Before had, in epoch nanoseconds, if that is known.
	BeforeTime int64 `json:"beforeTime,omitempty"`
	// Surfaced means that the file was only moved here from out of sight, so that nothing else has its content.
	Surfaced bool `json:"surfaced,omitempty"`
	// Guessed means that Before has the right lines, but that their ends are taken from After.
	Guessed bool `json:"guessed,omitempty"`
}
