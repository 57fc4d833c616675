//go:build unix

package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/endpoint"
)

func TestDoctorsRemedyKeepsAnEntrysHarness(t *testing.T) {
	u := newScratchUser(t, ".cursor/mcp.json",
		`{"mcpServers":{"work":{"command":"/gone/dsh-mcp","args":["stdio","--profile","work"],"env":{"DSH_HOME":"/my home"}}}}`)
	u.run("doctor --profile other", exitFailed, "Run `dsh-mcp setup cursor --name work --dsh-home '/my home' --profile work`")
}

func TestDoctorPassesNoEntryThatReachesNothing(t *testing.T) {
	u := newScratchUser(t, ".cursor/mcp.json", `{"mcpServers":{"a":{"command":"dsh-mcp"},"b":{"command":"dsh-mcp-stdio"},`+
		`"c":{"command":"dsh-mcp","args":["stdio","--profile","gone"]},"d":{"command":"ssh","args":["box","dsh-mcp","stdio","--profile","far"]}}}`)
	u.must(file.WriteJSON(endpoint.DefaultPath(u.at(".dsh").path), endpoint.File{PID: os.Getpid(), URL: "http://127.0.0.1:1/mcp", Token: "t"}))
	e := &examination{app: &app{}}
	e.checkClients(t.Context(), true)
	for i, want := range []string{"fail .* lacks the argument stdio", "ok .*mcpServers.b", "hint .* not running .*gone", "ok .*mcpServers.d"} {
		if got := string(e.findings[i].Status) + " " + e.findings[i].Summary; !regexp.MustCompile("^" + want).MatchString(got) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestDoctorSeesADisabledRow(t *testing.T) {
	u := newScratchUser(t, ".dsh/profiles/web/cordis.patch.yml", "\ufeff- {id: dsh-mcp-server, disabled: true}\n- {id: dsh-mcp-server, config: {}}\n")
	profile := filepath.Dir(u.path)
	u.must(os.WriteFile(filepath.Join(profile, "package.json"), []byte(`{"dsh":{"profile":{"bundles":["@local/dsh-mcp-server"]}}}`), 0o600))
	u.run("doctor", exitFailed, "`disabled: true` out of "+u.path)
	u.must(os.WriteFile(filepath.Join(profile, "../../cordis.patch.yml"), []byte("- {id: dsh-mcp-server, disabled: false}\n"), 0o600))
	u.run("doctor", exitFailed, "Start the Harness")
}

func TestDoctorNamesSettingsThatAreNotInEffect(t *testing.T) {
	u := newScratchUser(t, ".dsh/profiles/web/cordis.patch.yml", "- {id: dsh-mcp-server, config: {keepRuns: 5, restrictToOwner: true}}\n")
	profile := filepath.Dir(u.path)
	u.must(os.WriteFile(filepath.Join(profile, "package.json"), []byte(`{"dsh":{"profile":{"bundles":["@local/dsh-mcp-server"]}}}`), 0o600))
	loaded := endpoint.Loaded{PID: os.Getpid(), Digests: endpoint.Digests([]byte(`{"keepRuns":5,"answerUserRequests":true}`))}
	u.must(file.WriteJSON(endpoint.LoadedPath(filepath.Join(profile, "../.."), "web"), loaded))
	u.run("doctor", exitFailed, "has not loaded the change to answerUserRequests, restrictToOwner in "+u.path)
}

func TestDoctorNamesTheOtherServersPackage(t *testing.T) {
	const remedy = "Run `dsh plugin --profile web remove dsh-mcp-btwy`"
	u := newScratchUser(t, ".dsh/profiles/web/package.json", `{"dsh":{"profile":{"bundles":["dsh-mcp-btwy","@local/dsh-mcp-server"]}}}`)
	u.run("doctor", exitFailed, "fail  bundle    dsh-mcp-btwy is in profile web too")
	u.run("doctor", exitFailed, remedy+". Your settings stay")
	u.must(os.WriteFile(u.path, []byte(`{"dsh":{"profile":{"bundles":["dsh-mcp-btwy"]}}}`), 0o600))
	u.run("doctor", exitFailed, remedy+", then `dsh plugin --profile web add")
}
