// Command dist writes the release packages and their checksums into the directory that -into names.
// Its arguments are platforms, such as linux-amd64; with none it builds all.
package main

import (
	"flag"
	"fmt"
	"os"
	"strings"

	"dsh-mcp/e2e/internal/pack"
	"dsh-mcp/e2e/internal/toolchain"
)

func main() {
	into := flag.String("into", "dist", "the `directory` for the packages")
	flag.Parse()
	if err := release(flag.Args(), *into); err != nil {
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

func release(args []string, dir string) error {
	platforms, err := platformsOf(args)
	if err != nil {
		return err
	}
	root, err := toolchain.Root()
	if err != nil {
		return err
	}
	for _, platform := range platforms {
		path, err := pack.Release(root, platform, dir)
		if err != nil {
			return err
		}
		fmt.Println(path)
	}
	return pack.WriteChecksums(dir)
}
