// Package patch finds the Harness's profiles and edits one row's config in their patch files.
package patch

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// ProfilesWith returns the sorted names of the profiles under home that load the bundle
// packageName. A profile whose manifest cannot be read is an error only if no other has the bundle.
func ProfilesWith(home, packageName string) ([]string, error) {
	entries, err := os.ReadDir(ProfileDir(home, ""))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var names []string
	var unreadable []error
	for _, entry := range entries {
		dir := ProfileDir(home, entry.Name())
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			continue
		}
		bundles, err := bundlesOf(dir)
		if err != nil {
			unreadable = append(unreadable, err)
		} else if slices.Contains(bundles, packageName) {
			names = append(names, entry.Name())
		}
	}
	if len(names) == 0 {
		return nil, errors.Join(unreadable...)
	}
	return names, nil
}

// ProfileDir returns the directory of a profile.
func ProfileDir(home, profile string) string { return filepath.Join(home, "profiles", profile) }

func bundlesOf(profileDir string) ([]string, error) {
	path := filepath.Join(profileDir, "package.json")
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var manifest struct {
		DSH struct{ Profile struct{ Bundles []string } }
	}
	if err := json.Unmarshal(data, &manifest); err != nil {
		return nil, fmt.Errorf("%s is not a valid profile manifest: %w", path, err)
	}
	return manifest.DSH.Profile.Bundles, nil
}
