package access

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/fault"
)

// The Harness's sandbox modes. Its stock permission presets bear the same names.
const (
	ReadOnly       = "read-only"
	WorkspaceWrite = "workspace-write"
	FullAccess     = "danger-full-access"
)

var sandboxModes = []string{ReadOnly, WorkspaceWrite, FullAccess}

// Width ranks a sandbox mode. One that we do not know counts as the widest.
func Width(sandbox string) int {
	if width := slices.Index(sandboxModes, sandbox); width >= 0 {
		return width
	}
	return len(sandboxModes) - 1
}

// Directory checks that path is an absolute path to a directory, and returns it with symbolic
// links resolved. The error calls it by name.
func Directory(name, path string) (string, error) {
	if !filepath.IsAbs(path) {
		return "", fault.New(fault.Invalid, "%s %q is not an absolute path; give the directory's full path", name, path)
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", fault.New(fault.Invalid, "%s %q does not exist; give an existing directory", name, path)
	case err == nil && !info.IsDir():
		return "", fault.New(fault.Invalid, "%s %q is not a directory; give the directory that holds it", name, path)
	case err == nil:
		path, err = file.Resolve(path)
	}
	if err != nil {
		return "", fault.New(fault.Invalid, "%s cannot be used: %v", name, err)
	}
	return path, nil
}

// Within reports whether a resolved directory is one of roots or lies inside one.
func Within(dir string, roots []string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return file.Inside(dir, root) })
}
