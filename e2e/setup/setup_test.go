package setup_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

var shared = rig.Shared(rig.Options{})

const otherJSON = "{\n  \"mcpServers\": {\n    \"other\": {\"env\": {\"KEY\": \"their-secret\"}}\n  }\n}\n"

// runAs runs dsh-mcp as a user whose home is not the Harness's, and wants that exit code.
func runAs(t *testing.T, h *rig.Harness, user string, code int, args ...string) rig.Exit {
	t.Helper()
	cmd := h.Command(t, args...)
	cmd.Env = append(cmd.Env, "HOME="+user, "DSH_HOME="+h.Home, "XDG_CONFIG_HOME=", "CODEX_HOME=", "CLAUDE_CONFIG_DIR=", "GEMINI_CLI_HOME=")
	exit := rig.Finish(t, cmd)
	if exit.Code != code || strings.Contains(exit.Stdout+exit.Stderr, "their-secret") {
		t.Fatalf("%q: want exit code %d and no secret, got %+v", args, code, exit)
	}
	return exit
}

func TestSetupProvesItselfAndIsUndone(t *testing.T) {
	t.Parallel()
	settings := map[bool]string{true: "Library/Application Support", false: ".config"}[runtime.GOOS == "darwin"]
	for _, c := range []struct{ client, file, text, entry, timeout string }{
		{"claude", ".claude.json", otherJSON, "mcpServers.dsh", ""},
		{"claude-desktop", settings + "/Claude/claude_desktop_config.json", "", "mcpServers.dsh", ""},
		{"codex", ".codex/config.toml", "# mine\r\n[mcp_servers.other]\r\nenv = { KEY = 'their-secret' }", "mcp_servers.dsh", "tool_timeout_sec = 86400"},
		{"cursor", ".cursor/mcp.json", "\ufeff" + otherJSON, "mcpServers.dsh", ""},
		{"opencode", ".config/opencode/opencode.jsonc", "{\n\t// mine\n\t\"theme\": \"their-secret\",\n}\n", "mcp.dsh", "86400000"},
		{"opencode", ".config/opencode/opencode.json", `{"mcp":{"servers":{}}}`, "mcp.servers.dsh", "86400000"},
		{"vscode", settings + "/Code/User/mcp.json", "{\n\t\"inputs\": [], // mine\n}\n", "servers.dsh", ""},
		{"gemini", ".gemini/settings.json", "// mine\n" + otherJSON, "mcpServers.dsh", `"timeout": 86400000`},
	} {
		t.Run(c.client, func(t *testing.T) {
			t.Parallel()
			h, user := shared(t), t.TempDir()
			path := filepath.Join(user, c.file)
			rig.WriteFile(t, path, c.text)

			first := gjson.Parse(runAs(t, h, user, 0, "setup", c.client, "--yes", "--json").Stdout)
			written := rig.ReadFile(t, path)
			if first.Get("endpoint").Str != h.Endpoint(t).Get("url").Str || first.Get("entry").Str != c.entry {
				t.Errorf("result: %s", first)
			}
			rig.Contains(t, written, c.timeout)
			if rig.ReadFile(t, first.Get("backup").Str) != c.text || strings.Contains(written, h.Endpoint(t).Get("token").Str) {
				t.Errorf("the backup differs, or the token is in %s", written)
			}
			if runAs(t, h, user, 0, "setup", c.client, "--no-check"); rig.ReadFile(t, path) != written {
				t.Error("a second run changed the file")
			}
			if runAs(t, h, user, 0, "setup", c.client, "--remove", "--yes"); rig.ReadFile(t, path) != c.text {
				t.Errorf("--remove left %q", rig.ReadFile(t, path))
			}
		})
	}
}

func TestConfigReachesTheRunningHarness(t *testing.T) {
	t.Parallel()
	h := rig.New(t, rig.Options{Profile: "work"})
	const original = "\ufeff# mine\r\n- id: dsh-mcp-server\r\n  config:\r\n    defaultCwd: !!js process.cwd() # here\r\n"
	kept := filepath.Join(t.TempDir(), "dotfiles.yml")
	rig.WriteFile(t, kept, original)
	rig.Must(t, os.Chmod(kept, 0o644))
	rig.Must(t, os.Remove(h.PatchFile()))
	rig.Must(t, os.Symlink(kept, h.PatchFile()))
	h.Boot(t)

	change := func(wantTurns int64, args ...string) {
		t.Helper()
		if result := runAs(t, h, h.UserHome, 0, append(args, "--json")...); gjson.Get(result.Stdout, "harness").Str != "reloaded" {
			t.Fatalf("%q: %+v", args, result)
		}
		if status := h.MCP(t).Call(t, "dsh_status", nil); status.Get("maxConcurrentTurns").Int() != wantTurns || status.Get("defaultCwd").Str != h.Cwd {
			t.Errorf("after %q: %v", args, status)
		}
	}
	generated := h.Endpoint(t).Get("token").Str
	change(3, "config", "set", "maxConcurrentTurns", "3")
	h.Restart(t)
	rig.Equal(t, h.Endpoint(t).Get("token").Str, generated)

	// The Harness's watcher drops the second of two writes that come close together.
	rig.WriteFile(t, kept, strings.Replace(rig.ReadFile(t, kept), "Turns: 3", "Turns: 4", 1))
	change(5, "config", "set", "maxConcurrentTurns", "5")
	change(8, "config", "unset", "maxConcurrentTurns")
	if got := rig.ReadFile(t, kept); got != original {
		t.Errorf("set and unset left %q", got)
	}

	for wrong, nearest := range map[string]string{"maxConcurentTurns 3": "maxConcurrentTurns", "restrictToOwner ture": "true"} {
		rig.Contains(t, runAs(t, h, h.UserHome, 2, strings.Fields("config set "+wrong)...).Stderr, "did you mean "+nearest+"?")
	}

	change(8, "token", "rotate")
	if token := strings.TrimSpace(runAs(t, h, h.UserHome, 0, "config", "get", "token").Stdout); token == generated || token != h.Endpoint(t).Get("token").Str {
		t.Error("the new token is not the one in use")
	}
	if reply := h.MCP(t).WithToken(generated).RPC(t, "ping", nil); reply.Status != 401 {
		t.Errorf("the old token got %d", reply.Status)
	}
	if info, err := os.Stat(kept); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file with the token: %v, %v", info, err)
	}

	change(8, "config", "unset", "token")
	rig.Equal(t, h.MCP(t).WithToken(generated).RPC(t, "ping", nil).Status, 401)

	// The commands and a client's entry follow the state to another directory.
	runAs(t, h, h.UserHome, 0, "setup", "claude", "--yes")
	moved := rig.TempDir(t)
	rig.Contains(t, runAs(t, h, h.UserHome, 0, "config", "set", "dshHome", moved).Stdout, "picked it up")
	rig.Contains(t, runAs(t, h, h.UserHome, 0, "doctor").Stdout, filepath.Join(moved, "mcp/profiles/work/runs.db"), "ok    client")
	rig.Contains(t, runAs(t, h, h.UserHome, 0, "setup", "claude", "--yes").Stdout, "Checked: the entry starts")
}

func TestSetupInAProject(t *testing.T) {
	t.Parallel()
	h, user, project := shared(t), t.TempDir(), rig.TempDir(t)
	inProject := func(args ...string) string {
		cmd := h.Command(t, args...)
		cmd.Dir, cmd.Env = project, append(cmd.Env, "HOME="+user)
		exit := rig.Finish(t, cmd)
		if exit.Code != 0 {
			t.Fatalf("%q: %+v", args, exit)
		}
		return exit.Stdout
	}
	rig.Contains(t, inProject("setup", "claude", "--scope", "project", "--dry-run"), `+     "dsh": {`)
	if _, err := os.Stat(filepath.Join(project, ".mcp.json")); err == nil {
		t.Error("a dry run wrote the file")
	}
	rig.Contains(t, inProject("setup", "claude", "--scope", "project", "--yes"), "Checked")
	rig.Contains(t, inProject("setup", "claude", "--scope", "local", "--name", "deep", "--yes"), "Checked")
	rig.Contains(t, inProject("doctor"), "mcpServers.dsh in "+filepath.Join(project, ".mcp.json"), "projects."+project+".mcpServers.deep in")
}

func TestSetupSaysThatTheHarnessIsDown(t *testing.T) {
	t.Parallel()
	h := rig.New(t, rig.Options{})
	rig.Contains(t, runAs(t, h, h.UserHome, 3, "setup", "gemini", "--yes").Stderr, "the entry is in place", "start the Harness")
}
