package setup

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Finding is an entry that leads to this server, or a client's file that cannot be read.
type Finding struct {
	Client string
	Path   string
	// Entry is the entry's dotted name. It is empty if the file cannot be read.
	Entry string
	// Problem names what is wrong. It is empty for a sound entry.
	Problem string
	// Setup is the arguments of the command that writes the entry anew, but for Home and Profile.
	Setup []string
	// DropsLimitedToken means that Setup would be refused; see [Entry.DropsLimitedToken].
	DropsLimitedToken bool
	Disabled          bool

	// Bridge means that the entry runs the bridge, which looks up what the entry does not give.
	Bridge bool
	// LooksUp means that the bridge takes its address from an endpoint file of this machine.
	LooksUp bool
	// Home, Profile and EndpointFile are the bridge's.
	Home, Profile, EndpointFile string
	Address                     string
	Token                       Token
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
	location, err := c.locateHere(p)
	if err != nil {
		return nil
	}
	entry, err := c.Open(p)
	if err != nil {
		return []Finding{{Client: c.Name, Path: location.Path, Problem: err.Error()}}
	}
	var findings []Finding
	entries := entry.withOthers()
	for _, e := range entries {
		if e.Ours() {
			found := e.finding()
			// OpenCode's other file may hold just the switch.
			found.Disabled = slices.ContainsFunc(entries, func(o Entry) bool {
				return o.Name() == e.Name() && o.Disabled() && (o.Path == e.Path || !o.Ours())
			})
			findings = append(findings, found)
		}
	}
	return findings
}

func (e Entry) finding() Finding {
	launcher := e.Launcher()
	found := Finding{
		Client: e.Client.Name, Path: e.Path, Entry: e.Name(), Problem: e.problem(),
		Setup: e.setupArguments(), DropsLimitedToken: e.DropsLimitedToken(), Bridge: e.bridgeProgram() != "",
		Home: cmp.Or(launcher.flag("--dsh-home"), launcher.Env["DSH_HOME"]), Profile: launcher.flag("--profile"),
		EndpointFile: launcher.flag("--endpoint-file"),
	}
	if launcher.Relays() {
		found.Profile = cmp.Or(found.Profile, launcher.Env["DSH_PROFILE"])
		return found
	}
	found.Address = cmp.Or(launcher.flag("--url"), launcher.Env["DSH_MCP_URL"], e.address())
	found.LooksUp = found.Bridge && found.Address == "" && e.Wrapper() == ""
	if !slices.Contains(launcher.Args, "--selfcheck") {
		found.Token = e.token()
	}
	return found
}

func (e Entry) problem() string {
	if strings.Contains(e.address(), "token=") {
		return "a token in the URL is not accepted"
	}
	command := e.Launcher().Command
	if _, err := exec.LookPath(command); err != nil && filepath.IsAbs(command) {
		return command + " cannot be run"
	}
	program := e.bridgeProgram()
	if _, err := os.Stat(program); err != nil && filepath.IsAbs(program) {
		return program + " cannot be run"
	}
	if program != "" && !strings.Contains(filepath.Base(program), "-stdio") && !slices.Contains(e.Launcher().Args, "stdio") {
		return "it lacks the argument stdio"
	}
	return ""
}

func (l Location) setupArguments() []string {
	words := []string{"setup", l.Client.Name}
	if l.Scope != User {
		words = append(words, "--scope", string(l.Scope))
	}
	if l.id() != DefaultServerID {
		words = append(words, "--name", l.id())
	}
	return words
}
