// Command dsh-mcp is the sidecar, the stdio bridge and the commands that people type.
package main

import (
	"os"

	"dsh-mcp/sidecar/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
