package setup_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

// TestCodexPlugin follows the manifests from a copy, as Codex does, to a tool call.
func TestCodexPlugin(t *testing.T) {
	t.Parallel()
	h, market, root := shared(t), rig.Bundle(t), t.TempDir()
	read := func(parts ...string) gjson.Result { return gjson.Parse(rig.ReadFile(t, filepath.Join(parts...))) }
	listed := read(market, ".agents/plugins/marketplace.json").Get("plugins.0")
	rig.Must(t, os.CopyFS(root, os.DirFS(filepath.Join(market, listed.Get("source.path").Str))))
	plugin := read(root, ".codex-plugin/plugin.json")
	if plugin.Get("name").Str != listed.Get("name").Str {
		t.Errorf("the marketplace lists %s as %s", plugin.Get("name"), listed.Get("name"))
	}

	server := read(root, plugin.Get("mcpServers").Str).Get("mcpServers.dsh")
	bridge := exec.CommandContext(t.Context(), "env", server.Get("command").Str, server.Get("args.0").Str)
	bridge.Dir, bridge.Env = filepath.Join(root, server.Get("cwd").Str), h.Env()
	fromUsers, err := filepath.Rel(h.UserHome, h.Home)
	rig.Must(t, err)
	bridge.Env = append(bridge.Env, "DSH_HOME=~/"+fromUsers)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "plugin-test"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: bridge}, nil)
	rig.Must(t, err)
	defer func() { _ = session.Close() }()
	if result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "dsh_status"}); err != nil || result.IsError {
		t.Fatalf("dsh_status: %+v, %v", result, err)
	}

	tools, err := session.ListTools(t.Context(), nil)
	rig.Must(t, err)
	skill := rig.ReadFile(t, filepath.Join(root, plugin.Get("skills").Str, "delegate-to-dsh/SKILL.md"))
	named := regexp.MustCompile(`dsh_\w+`).FindAllString(skill, -1)
	if len(named) == 0 || !strings.HasPrefix(skill, "---\nname: delegate-to-dsh\ndescription: ") {
		t.Error("the Skill lacks its front matter, or names no tool")
	}
	for _, name := range named {
		if !slices.ContainsFunc(tools.Tools, func(tool *mcp.Tool) bool { return tool.Name == name }) {
			t.Errorf("the Skill names %s, which is no tool", name)
		}
	}
}
