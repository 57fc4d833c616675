package pack

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Platforms are the releases' targets, in Go's names.
var Platforms = []string{"linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64", "windows-amd64", "windows-arm64"}

// SizeBudget is the most that one package may weigh, in bytes.
const SizeBudget = 16 << 20

// nodeNames has Node's name for each of Go's that differs.
var nodeNames = strings.NewReplacer("windows", "win32", "amd64", "x64")

// CheckPlatform refuses a name that is not in Platforms.
func CheckPlatform(platform string) error {
	if !slices.Contains(Platforms, platform) {
		return fmt.Errorf("unknown platform %q: choose from %s", platform, strings.Join(Platforms, " "))
	}
	return nil
}

// Release builds the checkout at root for one of Platforms, writes the package into dir and returns its path.
// The same source and Go version give the same bytes.
func Release(root, platform, dir string) (string, error) {
	files, err := Files(root)
	if err != nil {
		return "", err
	}
	goos, goarch, _ := strings.Cut(platform, "-")
	binaryName, binary, err := build(root, files["dsh.bundle"], goos, goarch)
	if err != nil {
		return "", err
	}
	files[binaryName] = binary
	return write(files, platform, dir, SizeBudget)
}

// write packs files for a platform into dir, unless they weigh more than budget.
func write(files map[string][]byte, platform, dir string, budget int) (path string, err error) {
	goos, goarch, _ := strings.Cut(platform, "-")
	var manifest map[string]any
	if err := json.Unmarshal(files["package.json"], &manifest); err != nil {
		return "", fmt.Errorf("package.json: %w", err)
	}
	delete(manifest, "files") // that list is for installs from source
	manifest["os"], manifest["cpu"] = []string{nodeNames.Replace(goos)}, []string{nodeNames.Replace(goarch)}
	if files["package.json"], err = json.MarshalIndent(manifest, "", "  "); err != nil {
		return "", err
	}

	archive, err := tarball(files)
	if err != nil {
		return "", err
	}
	if len(archive) > budget {
		return "", fmt.Errorf("the %s package has %d bytes, over the budget of %d: find what grew, or raise pack.SizeBudget", platform, len(archive), budget)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	path = filepath.Join(dir, fmt.Sprintf("dsh-mcp-%s-%s.tgz", manifest["version"], platform))
	return path, os.WriteFile(path, archive, 0o644)
}

// build follows the recipe in dsh.bundle, and returns the binary with its path in the package.
func build(root string, bundleManifest []byte, goos, goarch string) (string, []byte, error) {
	var bundle struct {
		Command map[string][]string
		Build   struct {
			Package            string
			Flags, LinkerFlags []string
		}
	}
	if err := json.Unmarshal(bundleManifest, &bundle); err != nil {
		return "", nil, fmt.Errorf("dsh.bundle: %w", err)
	}
	command, ok := bundle.Command[nodeNames.Replace(goos)]
	if !ok {
		command = bundle.Command["default"]
	}
	scratch, err := os.MkdirTemp("", "dsh-mcp-dist-")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(scratch)
	output := filepath.Join(scratch, "binary")
	cmd := exec.Command("go", slices.Concat([]string{"build"}, bundle.Build.Flags,
		[]string{"-ldflags=" + strings.Join(bundle.Build.LinkerFlags, " "), "-o", output, bundle.Build.Package})...)
	cmd.Dir = root
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOOS="+goos, "GOARCH="+goarch)
	if log, err := cmd.CombinedOutput(); err != nil {
		return "", nil, fmt.Errorf("building for %s-%s: %w\n%s", goos, goarch, err, log)
	}
	binary, err := os.ReadFile(output)
	return command[0], binary, err
}

func tarball(files map[string][]byte) ([]byte, error) {
	var buffer bytes.Buffer
	compressor := gzip.NewWriter(&buffer)
	archive := tar.NewWriter(compressor)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &tar.Header{Name: "package/" + name, Size: int64(len(files[name])), Mode: 0o644, ModTime: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}
		if strings.HasPrefix(name, "bin/") {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(files[name]); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), compressor.Close())
	return buffer.Bytes(), err
}

// WriteChecksums lists every package in dir in its SHA256SUMS, in the format of sha256sum.
func WriteChecksums(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var sums []byte
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".tgz" {
			continue
		}
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(content), entry.Name())
	}
	return os.WriteFile(filepath.Join(dir, "SHA256SUMS"), sums, 0o644)
}
