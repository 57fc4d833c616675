package file

import (
	"os"
	"path/filepath"
)

// Checkout returns the top of the git checkout that dir lies in, or else dir. It runs no git.
func Checkout(dir string) string {
	for top := dir; ; top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			return top
		}
		if top == filepath.Dir(top) {
			return dir
		}
	}
}
