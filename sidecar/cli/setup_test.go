//go:build unix

package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// scratchUser is a home directory with one file of interest.
type scratchUser struct {
	*testing.T
	path string
}

func newScratchUser(t *testing.T, file, text string) scratchUser {
	home := t.TempDir()
	t.Setenv("HOME", home)
	for _, name := range []string{"DSH_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR", "XDG_CONFIG_HOME", "GEMINI_CLI_HOME", "DSH_MCP_URL", "DSH_MCP_TOKEN"} {
		t.Setenv(name, "")
	}
	u := scratchUser{t, filepath.Join(home, file)}
	u.must(os.MkdirAll(filepath.Dir(u.path), 0o700))
	u.must(os.WriteFile(u.path, []byte(text), 0o600))
	return u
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
