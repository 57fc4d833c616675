//go:build !unix

package userfile

import (
	"io/fs"
	"os"
)

// keepOwner has nothing to do: a new file inherits its directory's access list.
func keepOwner(*os.File, fs.FileInfo) {}
