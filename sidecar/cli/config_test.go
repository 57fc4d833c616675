//go:build unix

package cli

import (
	"os"
	"path/filepath"
	"testing"
)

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

func TestConfigGetGivesThePresetsDefault(t *testing.T) {
	u := newScratchUser(t, ".dsh/profiles/web/cordis.patch.yml", "- id: dsh-mcp-server\n  config: {preset: strict}\n")
	u.run("config get restrictToOwner --json", exitOK, `"value": true`)
	u.run("config unset preset", exitOK, "Unset preset")
	u.run("config get restrictToOwner --json", exitOK, `"value": false`)
}

func TestConfigSetTakesNoThousandsForDecimals(t *testing.T) {
	u := newScratchUser(t, ".dsh/profiles/web/cordis.patch.yml", "[]")
	u.run("config set keepRuns 10.000", exitUsage, "must be a whole number")
	u.run("config set keepRuns 10.0", exitOK, "Set keepRuns to 10 ")
}

func TestAKeyWrittenWithItsDotIsTheSameSetting(t *testing.T) {
	const row = "- id: dsh-mcp-server\n  config:\n"
	u := newScratchUser(t, ".dsh/profiles/web/cordis.patch.yml", row+"    relay: true\n    relay.route: /flat\n")
	u.run("config get relay.route", exitOK, "/flat")
	u.run("config set relay.route /new", exitOK, "Set relay.route")
	u.has(row + "    relay: true\n    relay.route: /new\n")

	u.write(row + "    relay: {route: /nested}\n    relay.route: /flat\n    keepRuns: 5\n")
	u.run("config get relay.route", exitOK, "/nested")
	u.run("config unset relay.route", exitOK, "Unset relay.route")
	if u.text() != row+"    keepRuns: 5\n" {
		t.Errorf("got %s", u.text())
	}
}
