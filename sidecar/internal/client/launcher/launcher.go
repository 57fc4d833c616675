// Package launcher keeps the copy of this program that clients' entries run.
//
// The bundle's own binary is a poor thing to name in an entry: an upgrade deletes its directory,
// and after an install from source it is missing until the Harness has built it. The Node launcher
// needs a node, which a GUI client lacks on its PATH and a version manager moves.
package launcher

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// Path returns the copy's place in a profile's state directory.
func Path(stateDir string) string {
	path := filepath.Join(stateDir, "bin", "dsh-mcp")
	if runtime.GOOS == "windows" {
		return path + ".exe"
	}
	return path
}

// Install makes the copy the same as the running program.
func Install(stateDir string) error {
	program, err := os.Executable()
	if err == nil {
		err = install(program, Path(stateDir))
	}
	if err != nil {
		return fmt.Errorf("cannot put the bridge at %s: %w", Path(stateDir), err)
	}
	return nil
}

// Refresh is [Install] if there is a copy, so that the bridge follows an upgrade of the bundle.
func Refresh(stateDir string) error {
	if _, err := os.Stat(Path(stateDir)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return Install(stateDir)
}
