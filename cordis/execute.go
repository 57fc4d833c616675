package cordis

import (
	"context"
	"time"

	"dsh-mcp/cordis/internal/wire"
)

// Execution is a command line to run in a session's folder and sandbox.
type Execution struct {
	SessionID string
	// Command is for bash, with pipefail. On Windows it is for PowerShell.
	Command string
	// Timeout must be positive.
	Timeout time.Duration
}

// Executed is how an [Execution] ended.
type Executed struct {
	CommandEnd
	// Output is the end of stdout and stderr as they were written: 64 KB on a stock Harness.
	Output    string `json:"output"`
	Truncated bool   `json:"truncated,omitempty"`
}

// cachePrelude runs before each sandboxed command of a session that has a cache. It leaves
// XDG_CACHE_HOME alone, where tools also find what they only read, such as browsers for tests.
// Go takes modules from the user's own cache before it goes to the network.
const cachePrelude = `if found=$(cd / && GOTOOLCHAIN=local go env GOMODCACHE GOPROXY 2>/dev/null); then
  export GOPROXY="file://${found%%
*}/cache/download,${found#*
}"
fi
export DSH_MCP_CACHE GOCACHE="$DSH_MCP_CACHE/go-build" GOPATH="$DSH_MCP_CACHE/go" GOMODCACHE="$DSH_MCP_CACHE/go/pkg/mod" \
  GOLANGCI_LINT_CACHE="$DSH_MCP_CACHE/golangci-lint" npm_config_cache="$DSH_MCP_CACHE/npm" BUN_INSTALL_CACHE_DIR="$DSH_MCP_CACHE/bun" \
  PIP_CACHE_DIR="$DSH_MCP_CACHE/pip" UV_CACHE_DIR="$DSH_MCP_CACHE/uv" CCACHE_DIR="$DSH_MCP_CACHE/ccache"
unset NPM_CONFIG_CACHE`

func (h *socketHost) Execute(ctx context.Context, execution Execution) (Executed, error) {
	ctx, cancel := context.WithTimeout(ctx, execution.Timeout+wire.CallLimit)
	defer cancel()
	ran, err := call[Executed](ctx, h.socket, "execute",
		fields{"sessionId": execution.SessionID, "command": execution.Command, "timeoutMs": execution.Timeout.Milliseconds()})
	// A Harness that stops kills its commands, which is no failure of theirs.
	if err == nil && h.disposed.Load() && (ran.ExitCode == nil || *ran.ExitCode != 0) {
		return Executed{}, stopping("execute", "the command may have been cut off")
	}
	return ran, err
}

func (h *socketHost) SetCache(ctx context.Context, sessionID, dir string) error {
	return do(ctx, h.socket, "setCache", fields{"sessionId": sessionID, "dir": dir, "prelude": cachePrelude})
}
