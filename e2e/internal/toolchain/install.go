package toolchain

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func (c Toolchain) installNode() error {
	if _, ok := usableNode(c.Program("node")); ok {
		return nil
	}
	if node, ok := usableNode("node"); ok {
		return link(node, c.Program("node"))
	}
	node := filepath.Join(c.Cache, "node", "bin", "node")
	if _, ok := usableNode(node); !ok {
		if _, err := exec.LookPath("micromamba"); err != nil {
			return errors.New("the Harness needs Node 22.19 or later: put it on PATH, or install micromamba so that it can be fetched from conda-forge")
		}
		if err := c.conda("node", "nodejs=24"); err != nil {
			return err
		}
	}
	return link(node, c.Program("node"))
}

// usableNode returns the real executable behind program, which may be a version manager's shim, if it is new enough.
func usableNode(program string) (string, bool) {
	output, err := exec.Command(program, "-p", `process.versions.node + "\n" + process.execPath`).Output()
	if err != nil {
		return "", false
	}
	version, path, _ := strings.Cut(strings.TrimSpace(string(output)), "\n")
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
		return "", false
	}
	return path, major > 22 || major == 22 && minor >= 19
}

func (c Toolchain) conda(name, spec string) error {
	prefix := filepath.Join(c.Cache, name)
	if err := os.RemoveAll(prefix); err != nil {
		return err
	}
	return c.run(spec, "micromamba", "create", "--yes", "--prefix", prefix, "--channel", "conda-forge", spec)
}

func (c Toolchain) installPnpm() error {
	data, err := os.ReadFile(filepath.Join(c.Root, "e2e", "harness", "package.json"))
	if err != nil {
		return err
	}
	var manifest struct{ PackageManager string }
	if err := json.Unmarshal(data, &manifest); err != nil {
		return err
	}
	dir := filepath.Join(c.Cache, "pnpm")
	err = c.once("pnpm", []byte(manifest.PackageManager), func() error {
		npm := filepath.Join(c.Cache, "node", "bin", "npm")
		if !exists(npm) {
			npm = "npm"
		}
		return c.run(manifest.PackageManager, npm, "install", "--prefix", dir, "--no-audit", "--no-fund", manifest.PackageManager)
	})
	if err != nil {
		return err
	}
	return link(filepath.Join(dir, "node_modules", ".bin", "pnpm"), c.Program("pnpm"))
}

// dshLauncher exists because pnpm's own launcher cannot be reached through a symlink.
const dshLauncher = `#!/bin/sh
exec "${0%/*}/node" "${0%/*}/../harness/node_modules/@deepseek-ai/dsh/lib/bin.js" "$@"
`

func (c Toolchain) installHarness() error {
	if err := c.installLocked("e2e/harness", "harness"); err != nil {
		return err
	}
	return c.once("bin", []byte(dshLauncher), func() error {
		return os.WriteFile(c.Program("dsh"), []byte(dshLauncher), 0o755)
	})
}

// installLocked installs the checkout's package in source, exactly as its lock file says, into the cache's name.
func (c Toolchain) installLocked(source, name string) error {
	manifest, err := os.ReadFile(filepath.Join(c.Root, source, "package.json"))
	if err != nil {
		return err
	}
	lock, err := os.ReadFile(filepath.Join(c.Root, source, "pnpm-lock.yaml"))
	if err != nil {
		return err
	}
	dir := filepath.Join(c.Cache, name)
	return c.once(name, fmt.Appendf(nil, "%s%s", manifest, lock), func() error {
		err := errors.Join(
			os.WriteFile(filepath.Join(dir, "package.json"), manifest, 0o644),
			os.WriteFile(filepath.Join(dir, "pnpm-lock.yaml"), lock, 0o644),
		)
		if err != nil {
			return err
		}
		return c.run(source+"/package.json", c.Program("pnpm"), "--dir", dir, "install", "--frozen-lockfile")
	})
}

const goLinterVersion = "2.12.2"

// InstallGoLinter puts golangci-lint into Bin: conda-forge's build, or without micromamba one made from source.
func (c Toolchain) InstallGoLinter() error {
	return c.Locked("setup", func() error {
		return c.once("golangci-lint", []byte(goLinterVersion), func() error {
			program := filepath.Join(c.Cache, "golangci-lint", "bin", "golangci-lint")
			var err error
			if _, missing := exec.LookPath("micromamba"); missing == nil {
				err = c.conda("golangci-lint", "golangci-lint="+goLinterVersion)
			} else {
				err = c.run("golangci-lint", "env", "GOBIN="+filepath.Dir(program),
					"go", "install", "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v"+goLinterVersion)
			}
			if err != nil {
				return err
			}
			return link(program, c.Program("golangci-lint"))
		})
	})
}
