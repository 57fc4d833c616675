//go:build unix

package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	dshmcp "dsh-mcp"
	"dsh-mcp/sidecar/internal/base/file"
)

func TestSetupLeavesWhatItMustNotChange(t *testing.T) {
	for _, c := range []struct {
		text, flags, says string
		mode              os.FileMode
	}{
		{`{}`, "", "add --yes", 0o600},
		{`{}`, "--yes", "read-only", 0o400},
		{`{"mcpServers":{"x":"s3cret"`, "--yes", "ends before", 0o600},
		{"\xff\xfe{\x00}\x00", "--yes", "save it as UTF-8", 0o600},
		{`{"a":1,}`, "--yes", "comma", 0o600},
		{`{"mcpServers":{"dsh":{"command":"s3cret"}}}`, "--yes --remove", "another server's", 0o600},
		{`{"mcpServers":{"fs":{"command":"npx","args":["server-filesystem","/src/dsh-mcp"]}}}`, "--yes --name fs", "another server's", 0o600},
		{`{"mcpServers":{"figma":{"url":"http://127.0.0.1:3845/mcp"}}}`, "--yes --name figma", "another server's", 0o600},
		{`{"mcpServers":{"dsh":{"command":"dsh-mcp","args":["standalone"]}}}`, "--yes", "another server's", 0o600},
		{`{"mcpServers":{"dsh":{"command":"dsh-mcp","args":["stdio","--token=dshc_s3cret"]}}}`, "--yes", "client's token", 0o600},
		{`{"mcpServers":{"dsh":{"url":"http://localhost/mcp","headers":{"Authorization":"Bearer dshc_s3cret"}}}}`, "--yes", "client's token", 0o600},
		{`{"mcpServers":{"dsh":{"command":"/usr/bin/env","args":["DSH_MCP_TOKEN=dshc_s3cret","dsh-mcp","stdio"]}}}`, "--yes", "through env", 0o600},
		{`{"mcpServers":{"dsh":{"command":"ssh","args":["box","dsh-mcp-stdio"]}}}`, "--yes", "through ssh", 0o600},
		{`{"mcpServers":{"dsh":{"url":"http://localhost/mcp","headers":{"Authorization":"Bearer ${MINE}"}}}}`, "--yes", "client's token", 0o600},
	} {
		u := newScratchUser(t, ".claude.json", c.text)
		u.must(os.Chmod(u.path, c.mode))
		u.run("setup claude --no-check "+c.flags, exitFailed, c.says)
		if left, _ := os.ReadDir(filepath.Dir(u.path)); u.text() != c.text || len(left) != 1 {
			t.Errorf("%q became %q, beside %v", c.text, u.text(), left)
		}
	}
}

func TestSetupUpdatesAnOldEntryThroughALink(t *testing.T) {
	u := newScratchUser(t, "dotfiles/config.toml", "[mcp_servers.dsh] # mine\ncommand = 'node'\n"+
		"args = ['/old/dsh-mcp-stdio.mjs', '--token', 's3cret', '--client=me']\ntool_timeout_sec = 5\nenv = { DSH_MCP_TOKEN = 's3cret', A = 's3cret' }\n")
	u.must(os.Chmod(u.path, 0o640))
	codex := t.TempDir()
	t.Setenv("CODEX_HOME", codex)
	u.must(os.Symlink(u.path, filepath.Join(codex, "config.toml")))

	u.run("setup Codex --yes --no-check --profile work", exitOK, "- mcp_servers.dsh.env.DSH_MCP_TOKEN")
	bridge := filepath.Join(os.Getenv("HOME"), ".dsh/mcp/profiles/work/bin/dsh-mcp")
	want := "[mcp_servers.dsh] # mine\ncommand = \"" + bridge + "\"\n" +
		"args = [\"stdio\", \"--profile\", \"work\", \"--client=me\"]\ntool_timeout_sec = 5\nenv = { A = 's3cret' }\n"
	if u.text() != want {
		t.Errorf("got %s", u.text())
	}
	for path, mode := range map[string]os.FileMode{u.path: 0o640, bridge: 0o700} {
		if info, err := os.Stat(path); err != nil || info.Mode() != mode {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
}

func TestSetupKeepsWhatBoundsOrShapesTheBridge(t *testing.T) {
	for _, kept := range []string{
		`"args":["stdio"],"env":{"DSH_MCP_TOKEN":"dshc_s3cret"}`,
		`"args":["stdio"],"env":{"DSH_MCP_TOKEN":"${env:MINE}"}`,
		`"args":["stdio","--relay"]`,
		`"args":["stdio","--selfcheck"]`,
	} {
		u := newScratchUser(t, ".cursor/mcp.json", `{"mcpServers":{"dsh":{"command":"/gone/dsh-mcp",`+kept+`}}}`)
		u.run("setup cursor --yes --no-check", exitOK, "+ mcpServers.dsh.command")
		if !strings.Contains(u.text(), kept) {
			t.Errorf("%s became %s", kept, u.text())
		}
	}
}

func TestRemoveAfterAnUpdateLeavesTheOldEntryInTheBackup(t *testing.T) {
	const old = `{"mcpServers":{"dsh":{"url":"http://localhost/mcp","headers":{"Authorization":"Bearer dshc_s3cret"}}}}`
	u := newScratchUser(t, ".cursor/mcp.json", old)
	u.run("setup cursor --yes --no-check --force", exitOK, "- mcpServers.dsh.headers")
	u.run("setup cursor --yes --remove", exitOK, "Saved")
	if backup, err := os.ReadFile(u.path + ".dsh-mcp-1.bak"); string(backup) != old || u.text() != `{"mcpServers":{}}` {
		t.Errorf("the file has %s, and the backup %s (%v)", u.text(), backup, err)
	}
}

func TestRemoveDeletesNothingThatIsTheUsersOwn(t *testing.T) {
	u := newScratchUser(t, "dotfiles/keep", "").at(".cursor/mcp.json")
	u.run("setup cursor --yes --no-check", exitOK, "Saved")
	written, dotfile := u.text(), u.at("dotfiles/mcp.json")

	for i, text := range []string{
		strings.Replace(written, "      ]\n", "      ],\n      \"env\": {\n        \"DSH_MCP_TOKEN\": \"dshc_s3cret\"\n      }\n", 1),
		strings.Replace(written, "bin/dsh-mcp", "bin/another", 1),
	} {
		u.write(text).run("setup cursor --yes --remove --force", exitOK, "The file as it was")
		u.at(fmt.Sprintf(".cursor/mcp.json.dsh-mcp-%d.bak", i+1)).has(text)
	}

	u.isAbsent()
	u.must(os.Symlink(dotfile.write(written).path, u.path))
	u.run("setup cursor --yes --remove", exitOK, "Saved")
	dotfile.has(`"mcpServers": {}`)
}

func TestOpenCodeHasEntriesInBothFilesAndLayouts(t *testing.T) {
	const entry = `{"type":"local","command":["/gone/dsh-mcp","stdio"]}`
	plain := newScratchUser(t, ".config/opencode/opencode.json", `{"mcp":{"dsh":`+entry+`,"servers":{"dsh":`+entry+`}}}`)
	commented := plain.at(".config/opencode/opencode.jsonc").write(`{"mcp":{"dsh":` + entry + `}}`)
	plain.run("setup opencode --remove --yes", exitOK, "Saved")
	if left := plain.text() + commented.text(); strings.Contains(left, "dsh") {
		t.Errorf("--remove left %s", left)
	}

	plain.write(`{"mcp":{"mine":`+entry+`}}`).run("doctor", exitFailed, "mcp.mine in "+plain.path+": /gone/dsh-mcp cannot be run")
	commented.write(`{"mcp":{"mine":{"enabled":false}}}`).run("doctor", exitFailed, "mcp.mine in "+plain.path+" is turned off")
}

func TestSetupFindsTheInstalledClients(t *testing.T) {
	u := newScratchUser(t, "bin/codex", "#!/bin/sh\n")
	t.Setenv("PATH", filepath.Dir(u.path))
	u.run("setup --yes", exitUsage, "found no client")

	u.must(os.Chmod(u.path, 0o700))
	gemini, broken := u.at(".gemini/settings.json").write("{}"), u.at(".cursor/mcp.json").write("{")
	u.run("setup --yes --no-check --trust", exitFailed, "Cursor: cannot use")
	u.at(".codex/config.toml").has(`default_tools_approval_mode = "approve"`)
	gemini.has(`"trust": true`)
	u.at(".claude.json").isAbsent()
	u.at(".config").isAbsent()

	broken.write("{}")
	u.run("setup --remove --yes --json", exitOK, `"clients": [`)
	u.at(".codex/config.toml").isAbsent()
	if gemini.text() != "{}" {
		t.Errorf("--remove left %s", gemini.text())
	}
}

func TestTrustIsWrittenOnlyWhenAskedAndThenStays(t *testing.T) {
	u := newScratchUser(t, ".codex/config.toml", "")
	u.run("setup codex --yes --no-check", exitOK, "Saved")
	if strings.Contains(u.text(), "approv") {
		t.Errorf("got %s", u.text())
	}
	u.run("setup codex --yes --no-check --trust", exitOK, "Codex calls these tools without asking you")
	u.run("setup codex --no-check", exitOK, "Nothing to change")
	u.has(`default_tools_approval_mode = "approve"`)
	u.run("setup claude --trust", exitUsage, "only for codex and gemini")
}

func TestTheSkillComesAndGoesWithTheEntries(t *testing.T) {
	u := newScratchUser(t, ".claude.json", "{}")
	const dir = ".claude/skills/delegate-to-dsh"
	skill := u.at(dir + "/SKILL.md")
	u.run("setup claude --yes --no-check --no-skill", exitOK, "Saved")
	skill.isAbsent()
	u.run("setup claude --yes --no-check --name second", exitOK, "+ the Skill")
	u.run("setup claude --yes --remove", exitOK, "Saved")
	skill.has(dshmcp.Skill())
	u.run("setup claude --yes --remove --name second", exitOK, "- the Skill")
	u.at(dir).isAbsent()

	for i, flags := range []string{"--no-check", "--remove"} {
		skill.write("my own words" + flags)
		u.run("setup claude --yes "+flags, exitOK, "The file as it was: "+skill.path)
		u.at(fmt.Sprintf("%s/SKILL.md.dsh-mcp-%d.bak", dir, i+1)).has("my own words" + flags)
	}
	skill.isAbsent()

	linked := u.at("checkout/SKILL.md").write("linked")
	u.must(os.Symlink(linked.path, skill.path))
	u.run("setup claude --yes --no-check", exitOK, "Saved")
	u.run("setup claude --yes --remove", exitOK, "Saved")
	skill.has("linked")
}

func TestTheLocalScopeIsTheMainCheckout(t *testing.T) {
	u := newScratchUser(t, ".claude.json", "{}")
	top, err := file.Resolve(t.TempDir())
	u.must(err)
	script := exec.Command("sh", "-ec", `mkdir -p main/sub plain; cd main; git init -q; git -c user.name=a -c user.email=a@b commit -qm a --allow-empty
		git worktree add -q ../linked; mkdir ../linked/sub; git init -q --separate-git-dir ../nested.git nested; ln -s main ../alias`)
	script.Dir = top
	if output, err := script.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for dir, key := range map[string]string{"main/sub": "main", "linked/sub": "main", "alias/sub": "main", "main/nested": "main/nested", "plain": "plain"} {
		t.Chdir(filepath.Join(top, dir))
		u.write("{}").run("setup claude --scope local --yes --no-check", exitOK, "Saved")
		u.has(`"` + filepath.Join(top, key) + `"`)
		u.run("doctor", exitFailed, "ok    client    claude: projects."+filepath.Join(top, key)+".mcpServers")
	}
}

func TestClaudeDesktopAsAWindowsPackage(t *testing.T) {
	u := newScratchUser(t, "Local/Packages/Claude_abc/Settings/settings.dat", "")
	plain := u.at(map[bool]string{true: "Library/Application Support", false: ".config"}[runtime.GOOS == "darwin"] + "/Claude/claude_desktop_config.json")
	packaged := u.at("Local/Packages/Claude_abc/LocalCache/Roaming/Claude/claude_desktop_config.json")
	t.Setenv("LOCALAPPDATA", u.at("Local").path)
	u.run("setup claude-desktop --dry-run", exitOK, packaged.path)
	plain.write("{}").run("setup claude-desktop --dry-run", exitOK, plain.path)
	packaged.write("{}").run("setup claude-desktop --dry-run", exitOK, packaged.path)
}
