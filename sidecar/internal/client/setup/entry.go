package setup

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/client/setup/confedit"
)

// Entry is a location together with what its file holds now.
type Entry struct {
	Location
	File file.Document
	// Present says whether the file has an entry of that name.
	Present bool

	data   map[string]any
	fields map[string]any
	// elsewhere are the entry's other places, in OpenCode's other file and dialect.
	elsewhere []Entry
}

// Open reads the entry's file on this machine. For OpenCode it picks the file and, unless the
// place names one, the dialect that are in use.
func (c Client) Open(p Place) (Entry, error) {
	location, err := c.locateHere(p)
	if err != nil {
		return Entry{}, err
	}
	if location.Dialect == "" {
		return location.open()
	}
	// OpenCode merges both files, and the .jsonc one wins.
	var chosen Entry
	var all []Entry
	for _, path := range []string{location.Path, location.Path + "c"} {
		entries, err := c.openDialects(p, path)
		if err != nil {
			return Entry{}, err
		}
		all = append(all, entries...)
		if entry := entries[0]; chosen.Path == "" || entry.Present || entry.File.Exists() && !chosen.Present {
			chosen = entry
		}
	}
	chosen.elsewhere = slices.DeleteFunc(all, func(e Entry) bool { return e.Path == chosen.Path && e.Dialect == chosen.Dialect })
	return chosen, nil
}

// openDialects reads a file in the dialect that the place names, or else in both, the one in use first.
func (c Client) openDialects(p Place, path string) ([]Entry, error) {
	asked, entries := p.Dialect, map[Dialect]Entry{}
	for _, p.Dialect = range []Dialect{OpenCodeV1, OpenCodeV2} {
		location, err := c.Locate(p)
		if err != nil {
			return nil, err
		}
		location.Path = path
		if entries[p.Dialect], err = location.open(); err != nil {
			return nil, err
		}
	}
	v1, v2 := entries[OpenCodeV1], entries[OpenCodeV2]
	_, hasServers := confedit.At(v2.data, openCodeV2.parent...)
	switch {
	case asked != "":
		return []Entry{entries[asked]}, nil
	case v2.Present, hasServers && !v1.Present:
		return []Entry{v2, v1}, nil
	default:
		return []Entry{v1, v2}, nil
	}
}

func (l Location) open() (Entry, error) {
	document, err := file.ReadDocument(l.Path)
	if err != nil {
		return Entry{}, err
	}
	entry, err := l.parse(document.Text)
	if err != nil {
		return Entry{}, fmt.Errorf("cannot use %s: %w; correct that and try again", l.Path, err)
	}
	entry.File = document
	return entry, nil
}

func (l Location) parse(text string) (Entry, error) {
	data, err := l.Format.Decode(text)
	if err != nil {
		return Entry{}, err
	}
	if l.Format == confedit.JSON {
		if comments, commas := confedit.JSONExtras(text); comments && !l.Client.comments {
			return Entry{}, errors.New("it has comments, which " + l.Client.Title + " does not accept")
		} else if commas && !l.Client.trailingCommas {
			return Entry{}, errors.New("it has a comma before a closing bracket, which " + l.Client.Title + " does not accept")
		}
	}
	value, present := confedit.At(data, l.Selector...)
	fields, _ := value.(map[string]any)
	return Entry{Location: l, File: file.Document{Text: text}, Present: present, data: data, fields: fields}, nil
}

// Name returns the entry's keys as one dotted name.
func (l Location) Name() string { return strings.Join(l.Selector, ".") }

// Launcher returns what the entry runs. An entry for an address has no command.
func (e Entry) Launcher() Launcher {
	argv := slices.Concat(stringsOf(e.fields["command"]), stringsOf(e.fields["args"]))
	if len(argv) == 0 {
		return Launcher{}
	}
	launcher := Launcher{Command: argv[0], Args: argv[1:], Env: map[string]string{}}
	launcher.Trusted = e.Client.CanTrust() && confedit.Same(e.fields[e.shape.trust.Key], e.shape.trust.Value)
	env, _ := e.fields[e.shape.envKey].(map[string]any)
	for name, value := range env {
		launcher.Env[name] = fmt.Sprint(value)
	}
	return launcher
}

func stringsOf(value any) []string {
	switch v := value.(type) {
	case string:
		return []string{v}
	case []any:
		var all []string
		for _, item := range v {
			all = append(all, fmt.Sprint(item))
		}
		return all
	default:
		return nil
	}
}

const loopbackOrigin = `^https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?/`

var (
	ourProgram = regexp.MustCompile(`(^|[\\/])dsh-mcp(-stdio)?(\.(m?js|exe|cmd))?$`)
	starter    = regexp.MustCompile(`(?i)(^|[\\/])(node(js)?\d*|bunx?|npx|pnpm|dsh|cmd)(\.(exe|cmd))?$`)
	ourAddress = regexp.MustCompile(loopbackOrigin + `mcp/?(\?|$)`)
	loopback   = regexp.MustCompile(loopbackOrigin)
)

// OnLoopback reports whether a URL leads to this machine.
func OnLoopback(address string) bool { return loopback.MatchString(address) }

// bridgeProgram returns the word that names our bridge or dsh-mcp-server's, if the entry runs one,
// by itself or through such as node.
func (e Entry) bridgeProgram() string {
	launcher := e.Launcher()
	words := slices.Concat([]string{launcher.Command}, launcher.Args, []string{""})
	for i, word := range words {
		if !ourProgram.MatchString(word) || words[i+1] == "standalone" {
			continue
		}
		// Another server may be given a directory of our name.
		if i == 0 || !strings.HasSuffix(word, "dsh-mcp") || words[i+1] == "stdio" {
			return word
		}
	}
	return ""
}

// Wrapper names the program, such as ssh or env, through which the entry starts our bridge, unless
// all that it does is start it.
func (e Entry) Wrapper() string {
	command := e.Launcher().Command
	if program := e.bridgeProgram(); program == "" || program == command || starter.MatchString(command) {
		return ""
	}
	return command[strings.LastIndexAny(command, `/\`)+1:]
}

// Ours reports whether the entry leads to this server, by a bridge or by its address.
func (e Entry) Ours() bool { return e.bridgeProgram() != "" || e.address() != "" }

// address returns the entry's URL, if that may be this server's. Under a name other than the
// default, a loopback address is more likely another server's.
func (e Entry) address() string {
	for _, key := range []string{"url", "httpUrl"} {
		if address, _ := e.fields[key].(string); ourAddress.MatchString(address) && e.id() == DefaultServerID {
			return address
		}
	}
	return ""
}

func (l Location) id() string { return l.Selector[len(l.Selector)-1] }

// Relays reports whether the launcher starts Relay's proxy.
func (l Launcher) Relays() bool { return slices.Contains(l.Args, "--relay") }

// flag returns the value that the launcher gives a flag.
func (l Launcher) flag(name string) (value string) {
	for i, arg := range l.Args {
		if joined, ok := strings.CutPrefix(arg, name+"="); ok {
			value = joined
		} else if arg == name && i+1 < len(l.Args) {
			value = l.Args[i+1]
		}
	}
	return value
}

// Disabled reports whether the user has turned the entry off.
func (e Entry) Disabled() bool { return e.fields["enabled"] == false || e.fields["disabled"] == true }

// withOthers returns the entry and all others that the client reads in its scope.
func (e Entry) withOthers() (entries []Entry) {
	for _, place := range append([]Entry{e}, e.elsewhere...) {
		entries = append(append(entries, place), place.siblings()...)
	}
	return entries
}

// siblings returns the other entries of the same list.
func (e Entry) siblings() []Entry {
	parent := e.Selector[:len(e.Selector)-1]
	value, _ := confedit.At(e.data, parent...)
	servers, _ := value.(map[string]any)
	var entries []Entry
	for _, id := range slices.Sorted(maps.Keys(servers)) {
		if id != e.Selector[len(parent)] {
			sibling := e
			sibling.Selector, sibling.Present = slices.Concat(parent, []string{id}), true
			sibling.fields, _ = servers[id].(map[string]any)
			entries = append(entries, sibling)
		}
	}
	return entries
}
