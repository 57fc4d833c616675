// Command setup installs Node, pnpm, the pinned Harness and the JavaScript dev tools into .cache.
package main

import (
	"flag"
	"fmt"
	"os"

	"dsh-mcp/e2e/internal/toolchain"
)

func main() {
	linters := flag.Bool("linters", false, "also install golangci-lint")
	flag.Parse()
	tools, err := toolchain.DevTools()
	if err == nil && *linters {
		err = tools.InstallGoLinter()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "setup:", err)
		os.Exit(1)
	}
}
