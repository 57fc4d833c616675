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
