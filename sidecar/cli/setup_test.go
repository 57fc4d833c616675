//go:build unix

package cli

import (
	"bytes"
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

// scratchUser is a home directory with one file of interest.
type scratchUser struct {
	*testing.T
	path string
}

func newScratchUser(t *testing.T, name, text string) scratchUser {
	home := t.TempDir()
	t.Setenv("HOME", home)
	for _, name := range []string{"DSH_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR", "XDG_CONFIG_HOME", "GEMINI_CLI_HOME", "LOCALAPPDATA", "DSH_MCP_URL", "DSH_MCP_TOKEN"} {
		t.Setenv(name, "")
	}
	return scratchUser{T: t}.at(name).write(text)
}

func (u scratchUser) must(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u scratchUser) text() string {
	data, err := os.ReadFile(u.path)
	u.must(err)
	return string(data)
}

func (u scratchUser) run(line string, code int, says string) {
	u.Helper()
	var out bytes.Buffer
	a := &app{stdin: strings.NewReader(""), stdout: &out, stderr: &out}
	if got := a.main(u.Context(), strings.Fields(line)); got != code || !strings.Contains(out.String(), says) || strings.Contains(out.String(), "s3cret") {
		u.Fatalf("%s: want code %d, %q and no secret; got %d:\n%s", line, code, says, got, &out)
	}
}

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

// at returns the same user with another file of interest.
func (u scratchUser) at(name string) scratchUser {
	return scratchUser{u.T, filepath.Join(os.Getenv("HOME"), name)}
}

func (u scratchUser) write(text string) scratchUser {
	u.must(os.MkdirAll(filepath.Dir(u.path), 0o700))
	u.must(os.WriteFile(u.path, []byte(text), 0o600))
	return u
}

func (u scratchUser) has(part string) {
	u.Helper()
	if !strings.Contains(u.text(), part) {
		u.Errorf("%s lacks %s:\n%s", u.path, part, u.text())
	}
}

func (u scratchUser) isAbsent() {
	u.Helper()
	if _, err := os.Lstat(u.path); !os.IsNotExist(err) {
		u.Errorf("%s is there (%v)", u.path, err)
	}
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

func TestDoctorsRemedyKeepsAnEntrysHarness(t *testing.T) {
	u := newScratchUser(t, ".cursor/mcp.json",
		`{"mcpServers":{"work":{"command":"/gone/dsh-mcp","args":["stdio","--profile","work"],"env":{"DSH_HOME":"/my home"}}}}`)
	u.run("doctor --profile other", exitFailed, "Run `dsh-mcp setup cursor --name work --dsh-home '/my home' --profile work`")
}

func TestDoctorSeesADisabledRow(t *testing.T) {
	u := newScratchUser(t, ".dsh/profiles/web/cordis.patch.yml", "\ufeff- {id: dsh-mcp-server, disabled: true}\n- {id: dsh-mcp-server, config: {}}\n")
	profile := filepath.Dir(u.path)
	u.must(os.WriteFile(filepath.Join(profile, "package.json"), []byte(`{"dsh":{"profile":{"bundles":["@local/dsh-mcp-server"]}}}`), 0o600))
	u.run("doctor", exitFailed, "`disabled: true` out of "+u.path)
	u.must(os.WriteFile(filepath.Join(profile, "../../cordis.patch.yml"), []byte("- {id: dsh-mcp-server, disabled: false}\n"), 0o600))
	u.run("doctor", exitFailed, "Start the Harness")
}

func TestDoctorNamesTheOtherServersPackage(t *testing.T) {
	const remedy = "Run `dsh plugin --profile web remove dsh-mcp-btwy`"
	u := newScratchUser(t, ".dsh/profiles/web/package.json", `{"dsh":{"profile":{"bundles":["dsh-mcp-btwy","@local/dsh-mcp-server"]}}}`)
	u.run("doctor", exitFailed, "fail  bundle    dsh-mcp-btwy is in profile web too")
	u.run("doctor", exitFailed, remedy+". Your settings stay")
	u.must(os.WriteFile(u.path, []byte(`{"dsh":{"profile":{"bundles":["dsh-mcp-btwy"]}}}`), 0o600))
	u.run("doctor", exitFailed, remedy+", then `dsh plugin --profile web add")
}

func TestConfigCommands(t *testing.T) {
	const row = "- id: dsh-mcp-server\n  config:\n"
	u := newScratchUser(t, ".dsh/profiles/web/cordis.patch.yml", row+"    tokn: s3cret\n    relay: false\n    defaultModel: p/m\n")
	u.run("config get", exitOK, "tokn = (hidden)")
	u.run("config get maxConcurrentTurns", exitOK, "8\n")
	u.run("config set restrictToOwnr true", exitUsage, "did you mean restrictToOwner?")
	u.run("config set restrictToOwner ture", exitUsage, "did you mean true?")
	u.run("config unset tokn", exitOK, "Unset tokn")
	u.run("config set relay.route /r", exitOK, "next start")
	u.run("config get relay.enabled", exitOK, "false")
	u.run("config set relay on", exitOK, "Set relay")
	u.run("config set defaultModel.provider q", exitOK, "Set defaultModel.provider")
	u.run("config set defaultModel.provider q", exitOK, "Nothing to change")
	if want := row + "    relay:\n      enabled: true\n      route: /r\n    defaultModel:\n      model: m\n      provider: q\n"; u.text() != want {
		t.Errorf("got %s", u.text())
	}

	u.must(os.WriteFile(filepath.Join(os.Getenv("HOME"), ".dsh/cordis.patch.yml"), []byte(row+"    path: /x\n"), 0o600))
	u.run("config get path", exitOK, "/x")
	u.run("token rotate", exitFailed, "replaces every profile's")
}
