package launcher

import (
	"bytes"
	"crypto/sha256"
	"io"
	"os"
	"os/exec"

	"dsh-mcp/sidecar/internal/base/file"
)

func install(program, path string) error {
	if _, err := exec.LookPath(path); err == nil && bytes.Equal(digest(program), digest(path)) {
		return nil
	}
	source, err := os.Open(program)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	return file.WriteProgram(path, source)
}

// digest returns nil for a file that cannot be read.
func digest(path string) []byte {
	program, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = program.Close() }()
	hash := sha256.New()
	if _, err := io.Copy(hash, program); err != nil {
		return nil
	}
	return hash.Sum(nil)
}
