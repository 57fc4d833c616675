//go:build unix

package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

// verdicts runs the doctor, which must fail, and returns the checks that neither pass nor are skipped.
func verdicts(t *testing.T, h *rig.Harness, env ...string) string {
	t.Helper()
	cmd := h.Command(t, "doctor", "--json")
	cmd.Env = append(cmd.Env, env...)
	var found []string
	for _, check := range gjson.Get(expectOf(t, cmd, 1).Stdout, "checks").Array() {
		status := check.Get("status").Str
		if status == "fail" && check.Get("remedy").Str == "" {
			t.Errorf("no remedy: %s", check)
		}
		if status == "fail" || status == "hint" {
			found = append(found, check.Get("check").Str+":"+status)
		}
	}
	return strings.Join(found, " ")
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	h := shared(t)
	rig.Contains(t, expect(t, h, 0, "doctor").Stdout, "ok    bundle", "ok    call", "0.1.0-rc.8, with every service", "ok    store", "hint  client")
	rig.Equal(t, verdicts(t, h, "DSH_MCP_TOKEN=wrong"), "token:fail client:hint")
	rig.Equal(t, verdicts(t, h, "DSH_HOME="+t.TempDir()), "bundle:fail client:hint")
	rig.Contains(t, expect(t, h, 1, "doctor", "--profile", "wbe").Stdout, "not in profile wbe, but in web")
	rig.Contains(t, expect(t, h, 3, "sessions", "--profile", "wbe").Stderr, "but in web; correct --profile")
}

func TestDoctorTriesClientsEntries(t *testing.T) {
	t.Parallel()
	h := shared(t)
	url, token := h.Endpoint(t).Get("url").Str, h.Endpoint(t).Get("token").Str
	const newToken = "Make a new token with `dsh-mcp token create NAME`"
	overHTTP := func(url, token string) string {
		return fmt.Sprintf(`{"url":%q,"headers":{"authorization":"Bearer %s"}}`, url, token)
	}
	bridged := func(variable, value string) string {
		return fmt.Sprintf(`{"command":"dsh-mcp","args":["stdio"],"env":{%q:%q}}`, variable, value)
	}
	for _, c := range []struct {
		entry string
		code  int
		says  string
	}{
		{overHTTP(url, token), 0, "ok    client"},
		{overHTTP(url, "${env:DSH_MCP_TOKEN}"), 0, "ok    client"},
		{overHTTP(url, "of-the-last-boot"), 1, "its token is refused"},
		{fmt.Sprintf(`{"url":%q}`, url), 1, "it sends no token"},
		{fmt.Sprintf(`{"url":%q,"headers":{"X-Dsh-Mcp-Token":%q}}`, url, token), 0, "ok    client"},
		{overHTTP(url, "dshc_of-the-last-boot"), 1, newToken},
		{bridged("DSH_MCP_TOKEN", token), 0, "ok    client"},
		{bridged("DSH_MCP_TOKEN", "of-the-last-boot"), 1, "its token is refused"},
		{bridged("DSH_MCP_TOKEN", "dshc_of-the-last-boot"), 1, newToken},
		{bridged("DSH_MCP_URL", url), 0, "ok    client"},
		{bridged("DSH_MCP_URL", h.Model.URL+"/mcp"), 1, h.Model.URL},
		{overHTTP(h.Model.URL+"/mcp", token), 1, h.Model.URL},
		{fmt.Sprintf(`{"url":"%s?token=%s"}`, url, token), 1, "a token in the URL"},
		{`{"command":"/gone/dsh-mcp","args":["stdio"]}`, 1, "/gone/dsh-mcp cannot be run"},
		{`{"command":"/gone/dsh-mcp","disabled":true}`, 0, "is turned off"},
		{`{"command":`, 0, "hint  client    cursor: cannot use"},
	} {
		user := t.TempDir()
		rig.WriteFile(t, filepath.Join(user, ".cursor", "mcp.json"), `{"mcpServers":{"dsh":`+c.entry+`}}`)
		asUser := func(code int, args ...string) string {
			cmd := h.Command(t, args...)
			cmd.Env = append(cmd.Env, "HOME="+user)
			return expectOf(t, cmd, code).Stdout
		}
		report := asUser(c.code, "doctor")
		rig.Contains(t, report, c.says)
		rig.Lacks(t, report, token, "of-the-last-boot")
		if c.code != 0 && c.says != newToken {
			rig.Contains(t, report, "Run `dsh-mcp setup cursor`")
			asUser(0, "setup", "cursor", "--yes", "--no-check")
			asUser(0, "doctor")
		}
	}
}

// breakEachLink needs a running Harness of the test's own, and leaves it broken.
func breakEachLink(t *testing.T, h *rig.Harness) {
	unpublish := func(t *testing.T, config rig.Object) {
		h.WriteConfig(t, config)
		rig.Await(t, "the endpoint file to go", func() bool {
			_, err := os.Stat(h.EndpointFile())
			return os.IsNotExist(err)
		})
	}

	t.Run("a Harness that hangs", func(t *testing.T) {
		rig.Must(t, syscall.Kill(h.PID(), syscall.SIGSTOP))
		defer func() { rig.Must(t, syscall.Kill(h.PID(), syscall.SIGCONT)) }()
		rig.Contains(t, expect(t, h, 1, "doctor").Stdout, "fail  sidecar   no answer within", "restart the Harness")
	})

	t.Run("a closed route, which config unset opens", func(t *testing.T) {
		unpublish(t, rig.Object{"token": 7})
		rig.Equal(t, verdicts(t, h), "endpoint:fail config:fail client:hint")
		expect(t, h, 0, "config", "unset", "token")
		h.Endpoint(t)
		expect(t, h, 0, "doctor")
	})

	t.Run("an endpoint that is not published", func(t *testing.T) {
		unpublish(t, rig.Object{"writeEndpointFile": false})
		rig.Contains(t, expect(t, h, 1, "doctor").Stdout, "dsh-mcp config unset writeEndpointFile")
	})

	t.Run("a store that cannot be opened", func(t *testing.T) {
		elsewhere := rig.TempDir(t)
		rig.Must(t, os.MkdirAll(filepath.Join(elsewhere, "mcp/profiles/web/runs.db"), 0o700))
		h.WriteConfig(t, rig.Object{"dshHome": elsewhere})
		rig.Await(t, "the moved endpoint file", func() bool {
			_, err := os.Stat(filepath.Join(elsewhere, "mcp/profiles/web/endpoint.json"))
			return err == nil
		})
		rig.Equal(t, verdicts(t, h), "store:fail client:hint")
	})

	t.Run("a missing service", func(t *testing.T) {
		h.WritePatch(t, "- {id: commands, disabled: true}\n")
		h.Endpoint(t)
		rig.Contains(t, expect(t, h, 1, "doctor").Stdout, "fail  harness", "lacks commands")
	})

	t.Run("a patch file that would stop the next boot", func(t *testing.T) {
		h.Stop(t)
		h.WritePatch(t, "- id: [\n")
		rig.Equal(t, verdicts(t, h), "endpoint:fail config:fail client:hint")
	})
}
