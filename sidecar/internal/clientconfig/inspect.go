package clientconfig

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Here returns the user's scope on this machine, with the current directory as the workspace.
func Here() (Place, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return Place{}, err
	}
	// Without a current directory the user's scope still works, and the others say what they need.
	workspace, _ := os.Getwd()
	return Place{Scope: User, Platform: runtime.GOOS, Home: home, Workspace: workspace, Getenv: os.Getenv}, nil
}

// Finding is an entry that leads to this server, or a client's file that cannot be read.
type Finding struct {
	Client string
	Path   string
	// Entry is the entry's dotted name. It is empty if the file cannot be read.
	Entry string
	// Problem names what is wrong. It is empty for a sound entry.
	Problem string
	// Setup is the command that writes the entry anew.
	Setup    string
	Disabled bool
	// Address is set if the entry connects over HTTP, and Token if it also spells its token out.
	Address, Token string
}

// Inspect looks through every client's files in every scope. It runs nothing and writes nothing.
func Inspect(p Place) []Finding {
	var findings []Finding
	for _, client := range clients {
		for _, p.Scope = range client.Scopes() {
			for _, found := range client.inspect(p) {
				// Two scopes can share a file.
				if !slices.ContainsFunc(findings, func(f Finding) bool { return f.Path == found.Path && f.Entry == found.Entry }) {
					findings = append(findings, found)
				}
			}
		}
	}
	return findings
}

func (c Client) inspect(p Place) []Finding {
	location, err := c.Locate(p)
	if err != nil {
		return nil
	}
	entry, err := c.Open(p)
	if err != nil {
		return []Finding{{Client: c.Name, Path: location.Path, Problem: err.Error()}}
	}
	var findings []Finding
	for i, e := range append([]Entry{entry}, entry.siblings()...) {
		// Under another name, a loopback address is more likely another server's.
		if e.runsBridge() || i == 0 && e.Ours() {
			findings = append(findings, Finding{
				Client: c.Name, Path: e.Path, Entry: e.Name(), Problem: e.problem(), Setup: e.SetupCommand(),
				Disabled: e.Disabled(), Address: e.address(), Token: e.token(),
			})
		}
	}
	return findings
}

func (e Entry) problem() string {
	launcher := e.Launcher()
	if strings.Contains(e.address(), "token=") {
		return "a token in the URL is not accepted"
	}
	for _, word := range append([]string{launcher.Command}, launcher.Args...) {
		if !filepath.IsAbs(word) {
			continue
		}
		_, missing := os.Stat(word)
		if word == launcher.Command {
			_, missing = exec.LookPath(word)
		}
		if missing != nil && (word == launcher.Command || ourProgram.MatchString(word)) {
			return word + " cannot be run"
		}
	}
	return ""
}

// SetupCommand returns the command that writes the entry at this location.
func (l Location) SetupCommand() string {
	words := []string{"dsh-mcp", "setup", l.Client.Name}
	if l.Scope != User {
		words = append(words, "--scope", string(l.Scope))
	}
	if id := l.Selector[len(l.Selector)-1]; id != DefaultServerID {
		words = append(words, "--name", id)
	}
	return strings.Join(words, " ")
}
