package link

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	dshmcp "dsh-mcp"
	"dsh-mcp/cordis/patch"
	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/endpoint"
)

func endedProcess(t *testing.T) int {
	t.Helper()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^$")
	if err := child.Run(); err != nil {
		t.Fatal(err)
	}
	return child.Process.Pid
}

// publish installs the bundle in a profile and writes its endpoint files, named after the profile.
func publish(t *testing.T, home, profile string, pid int, shared bool) {
	t.Helper()
	manifest := map[string]any{"dsh": map[string]any{"profile": map[string]any{"bundles": []string{dshmcp.Name()}}}}
	if err := file.WriteJSON(filepath.Join(patch.ProfileDir(home, profile), "package.json"), manifest); err != nil {
		t.Fatal(err)
	}
	paths := []string{endpoint.ProfilePath(home, profile)}
	if shared {
		paths = append(paths, endpoint.DefaultPath(home))
	}
	for _, path := range paths {
		file := endpoint.File{URL: "http://127.0.0.1/" + profile, Token: "token-" + profile, SelfcheckToken: "self-" + profile, PID: pid}
		if err := endpoint.Write(path, file); err != nil {
			t.Fatal(err)
		}
	}
}

func TestLocate(t *testing.T) {
	alive, dead := os.Getpid(), endedProcess(t)
	one, crashed, survivor, two := t.TempDir(), t.TempDir(), t.TempDir(), t.TempDir()
	publish(t, one, "web", alive, true)
	publish(t, crashed, "web", dead, true)
	publish(t, survivor, "web", dead, true)
	publish(t, survivor, "work", alive, false)
	publish(t, two, "a", alive, false)
	publish(t, two, "b", alive, false)

	const given = "http://127.0.0.1/given"
	for name, c := range map[string]struct {
		locator *Locator
		want    string
	}{
		"the shared file":            {&Locator{Home: one}, "http://127.0.0.1/web token-web"},
		"a given URL":                {&Locator{Home: one, URL: given}, given + " token-web"},
		"a given token":              {&Locator{Home: one, Token: "mine"}, "http://127.0.0.1/web mine"},
		"both given, no file":        {&Locator{Home: t.TempDir(), URL: given, Token: "mine"}, given + " mine"},
		"a given file":               {&Locator{Home: one, File: endpoint.ProfilePath(two, "b")}, "/b token-b"},
		"selfcheck outranks a token": {&Locator{Home: one, URL: given, Token: "main", Selfcheck: true}, given + " self-web"},
		"the profile that lives":     {&Locator{Home: survivor}, "/work token-work"},
		"a chosen profile":           {&Locator{Home: two, Profile: "a"}, "/a token-a"},
		"no choice among two":        {&Locator{Home: two}, "a, b are all running; choose one with --profile"},
		"another profile's file":     {&Locator{Home: one, Profile: "work"}, `not in profile "work", but in web`},
		"a dead Harness":             {&Locator{Home: crashed}, "has ended"},
		"a dead Harness's token":     {&Locator{Home: crashed, URL: given}, "has ended"},
		"a dead Harness's port":      {&Locator{Home: crashed, Token: "mine"}, "has ended"},
		"no scheme":                  {&Locator{URL: "127.0.0.1:3080/mcp", Token: "mine"}, "must look like"},
		"a token in the URL":         {&Locator{URL: given + "?token=x", Token: "mine"}, "not accepted"},
		"a line break in the token":  {&Locator{URL: given, Token: "a\nb"}, "line break"},
	} {
		target, err := c.locator.Locate()
		got := target.URL + " " + target.Token
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestALocatorKeepsToItsHarnessWhenAnotherProfileStarts(t *testing.T) {
	locator := &Locator{Home: t.TempDir()}
	for _, started := range []struct {
		profile string
		pid     int
	}{{"web", os.Getpid()}, {"late", os.Getppid()}} {
		publish(t, locator.Home, started.profile, started.pid, true)
		if target, err := locator.Locate(); err != nil || target.Token != "token-web" {
			t.Errorf("with %s running: %+v, %v", started.profile, target, err)
		}
	}
}
