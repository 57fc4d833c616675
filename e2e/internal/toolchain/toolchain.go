// Package toolchain installs what the tests, the demo and the linters need into the checkout's .cache.
//
// Every step is idempotent and runs under a file lock, so test binaries may call it side by side
// and several checkouts may share one .cache through a symlink.
package toolchain

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
)

// Toolchain locates the checkout and its installed programs.
type Toolchain struct {
	Root  string // the checkout
	Cache string // Root/.cache with symlinks resolved
}

// Bin is the directory that holds node, pnpm and dsh.
func (c Toolchain) Bin() string { return filepath.Join(c.Cache, "bin") }

// Program returns the path of node, pnpm or dsh.
func (c Toolchain) Program(name string) string { return filepath.Join(c.Bin(), name) }

// Path returns this process's PATH with Bin in front.
func (c Toolchain) Path() string { return c.Bin() + string(os.PathListSeparator) + os.Getenv("PATH") }

// Harness installs Node, pnpm and the pinned Harness unless they are there.
func Harness() (Toolchain, error) { return harness() }

// DevTools does what Harness does and installs e2e/package.json, so that scripts under e2e/ can import it.
func DevTools() (Toolchain, error) { return devTools() }

var harness = sync.OnceValues(func() (Toolchain, error) {
	c, err := locate()
	if err != nil {
		return c, err
	}
	return c, c.Locked("setup", func() error {
		for _, step := range []func() error{c.installNode, c.installPnpm, c.installHarness} {
			if err := step(); err != nil {
				return err
			}
		}
		return nil
	})
})

var devTools = sync.OnceValues(func() (Toolchain, error) {
	c, err := Harness()
	if err != nil {
		return c, err
	}
	return c, c.Locked("setup", func() error {
		if err := c.installLocked("e2e", "tools"); err != nil {
			return err
		}
		return link(filepath.Join(c.Cache, "tools", "node_modules"), filepath.Join(c.Root, "e2e", "node_modules"))
	})
})

// InstallClients installs the pinned MCP clients, and returns the directory of their programs.
func (c Toolchain) InstallClients() (bin string, err error) {
	err = c.Locked("clients", func() error { return c.installLocked("e2e/clients", "clients") })
	return filepath.Join(c.Cache, "clients", "node_modules", ".bin"), err
}

// Locked runs work while no other process runs work of that name in this cache.
func (c Toolchain) Locked(name string, work func() error) error {
	lock := flock.New(filepath.Join(c.Cache, name+".lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	return errors.Join(work(), lock.Unlock())
}

// Root returns the checkout that holds the working directory.
func Root() (string, error) { return root() }

var root = sync.OnceValues(func() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for !exists(filepath.Join(dir, "dsh.bundle")) {
		if dir == filepath.Dir(dir) {
			return "", errors.New("no dsh.bundle in or above the working directory: run this inside the dsh-mcp checkout")
		}
		dir = filepath.Dir(dir)
	}
	return dir, nil
})

func locate() (Toolchain, error) {
	checkout, err := Root()
	if err != nil {
		return Toolchain{}, err
	}
	if err := os.MkdirAll(filepath.Join(checkout, ".cache", "bin"), 0o755); err != nil {
		return Toolchain{}, err
	}
	cache, err := filepath.EvalSymlinks(filepath.Join(checkout, ".cache"))
	return Toolchain{Root: checkout, Cache: cache}, err
}

// run announces and runs one installer in the cache, and shows its output only if it fails.
func (c Toolchain) run(what, program string, args ...string) error {
	fmt.Fprintf(os.Stderr, "Installing %s into .cache ...\n", what)
	cmd := exec.Command(program, args...)
	cmd.Dir = c.Cache
	cmd.Env = append(os.Environ(), "PATH="+c.Path(), "CI=true")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("installing %s: %w\n%s", what, err, output)
	}
	return nil
}

// once runs install unless the cache records that name was installed from the same recipe.
func (c Toolchain) once(name string, recipe []byte, install func() error) error {
	stamp := filepath.Join(c.Cache, name, ".installed")
	if done, err := os.ReadFile(stamp); err == nil && bytes.Equal(done, recipe) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(stamp), 0o755); err != nil {
		return err
	}
	if err := install(); err != nil {
		return err
	}
	return os.WriteFile(stamp, recipe, 0o644)
}

func link(target, path string) error {
	if current, err := os.Readlink(path); err == nil && current == target {
		return nil
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return os.Symlink(target, path)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
