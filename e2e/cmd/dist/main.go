// Command dist writes the release packages and their checksums into dist/.
// Its arguments are platforms, such as linux-amd64; with none it builds all.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"dsh-mcp/e2e/internal/pack"
	"dsh-mcp/e2e/internal/toolchain"
)

func main() {
	if err := release(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func platformsOf(args []string) ([]string, error) {
	platforms := strings.Fields(strings.ToLower(strings.ReplaceAll(strings.Join(args, " "), ",", " ")))
	if len(platforms) == 0 {
		return pack.Platforms, nil
	}
	for _, platform := range platforms {
		if err := pack.CheckPlatform(platform); err != nil {
			return nil, err
		}
	}
	return platforms, nil
}

func release(args []string) error {
	platforms, err := platformsOf(args)
	if err != nil {
		return err
	}
	root, err := toolchain.Root()
	if err != nil {
		return err
	}
	dir := filepath.Join(root, "dist")
	for _, platform := range platforms {
		path, err := pack.Release(root, platform, dir)
		if err != nil {
			return err
		}
		fmt.Println(path)
	}
	return pack.WriteChecksums(dir)
}
