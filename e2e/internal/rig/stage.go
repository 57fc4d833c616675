package rig

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"dsh-mcp/e2e/internal/pack"
	"dsh-mcp/e2e/internal/toolchain"
)

// Tools returns the toolchain, with the Harness installed.
func Tools(t T) toolchain.Toolchain {
	t.Helper()
	SkipIfShort(t)
	tools, err := toolchain.Harness()
	Must(t, err)
	return tools
}

// DevTools is Tools with e2e/package.json installed too, for tests that run a script under e2e/.
func DevTools(t T) toolchain.Toolchain {
	t.Helper()
	SkipIfShort(t)
	tools, err := toolchain.DevTools()
	Must(t, err)
	return tools
}

// Bundle returns a copy of the bundle as released, with a binary built with -race. Tests share it: do not change it.
func Bundle(t T) string {
	t.Helper()
	SkipIfShort(t)
	dir, err := stagedBundle()
	Must(t, err)
	return dir
}

// Binary returns the dsh-mcp binary in Bundle.
func Binary(t T) string {
	t.Helper()
	return filepath.Join(Bundle(t), "bin", "dsh-mcp")
}

// stagedBundle is kept in the cache under a hash of its inputs, so that all test packages share one link step.
var stagedBundle = sync.OnceValues(func() (string, error) {
	tools, err := toolchain.Harness()
	if err != nil {
		return "", err
	}
	files, err := pack.Files(tools.Root)
	if err != nil {
		return "", err
	}
	buildIDs, err := goCommand(tools.Root, "list", "-race", "-export", "-deps", "-f", "{{.BuildID}}", "./cmd/dsh-mcp")
	if err != nil {
		return "", err
	}
	name := fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(buildIDs, files)))
	dir := filepath.Join(tools.Cache, "stage", name)
	return dir, tools.Locked("stage", func() error {
		if os.Chtimes(dir, time.Time{}, time.Now()) == nil {
			return nil
		}
		return errors.Join(pruneStages(filepath.Dir(dir)), stage(tools.Root, files, dir))
	})
})

func stage(root string, files map[string][]byte, dir string) error {
	draft := dir + ".draft"
	for name, content := range files {
		if err := writeFile(filepath.Join(draft, name), content); err != nil {
			return err
		}
	}
	if _, err := goCommand(root, "build", "-race", "-buildvcs=false", "-ldflags=-w", "-o", filepath.Join(draft, "bin", "dsh-mcp"), "./cmd/dsh-mcp"); err != nil {
		return err
	}
	return os.Rename(draft, dir)
}

// pruneStages removes the copies that no test run can still be using.
func pruneStages(dir string) error {
	entries, _ := os.ReadDir(dir) // absent before the first stage
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > 2*time.Hour {
			if err := os.RemoveAll(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func goCommand(dir string, args ...string) ([]byte, error) {
	cmd := exec.Command("go", args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w\n%s", args[0], err, output)
	}
	return output, nil
}

func writeFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}

// WriteFile writes a file and the directories above it.
func WriteFile(t T, path, content string) {
	t.Helper()
	Must(t, writeFile(path, []byte(content)))
}

// ReadFile returns a file's content.
func ReadFile(t T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	Must(t, err)
	return string(content)
}

// TempDir returns a directory that goes with the test. Its path is short and has no symlink.
func TempDir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "dsh-mcp-")
	Must(t, err)
	t.Cleanup(func() { Must(t, os.RemoveAll(dir)) })
	resolved, err := filepath.EvalSymlinks(dir)
	Must(t, err)
	return resolved
}
