package toolkit

import (
	"maps"
	"slices"
	"strings"

	"dsh-mcp/sidecar/internal/base/suggest"
)

// kinPrefix is how many first letters make an unknown name kin to a strict one: permissionMode is
// no slip of the finger, yet means permissionPreset.
const kinPrefix = 8

// addedByClients are arguments that a client puts into the schema of every tool.
var addedByClients = []string{"wait_for_previous"} // Gemini CLI

// synonyms are the names that other agents' tools have for an argument of ours.
var synonyms = []struct {
	meant, example string
	names          []string
}{
	{"permissionPreset", `: "read-only"`, []string{"readOnly"}},
	{"permissionPreset", "", []string{"sandbox", "sandboxMode", "permission"}},
	{"cwd", "", []string{"workspace", "workdir", "workingDirectory", "directory", "dir", "folder", "project"}},
	{"workspace", "", []string{"cwd", "workdir", "workingDirectory", "directory"}},
	{"prompt", "", []string{"task", "message"}},
	{"task", "", []string{"prompt", "message"}},
}

// unknown refuses, or notes, what was sent and is no parameter.
func (n *normaliser) unknown(prefix string, params []Param, sent map[string]any) error {
	names := make([]string, len(params))
	for i, p := range params {
		names[i] = p.name
	}
	for _, name := range slices.Sorted(maps.Keys(sent)) {
		if slices.Contains(names, name) || isEmpty(sent[name]) || prefix == "" && slices.Contains(addedByClients, name) {
			continue
		}
		meant, near := suggest.Nearest(name, names)
		strict := near && (n.strict || params[slices.Index(names, meant)].strict)
		if i := slices.IndexFunc(params, func(p Param) bool { return p.strict && areKin(name, p.name) }); !near && i >= 0 {
			meant, strict = names[i], true
		}
		if meant == "" {
			meant = synonym(name, names)
		}
		switch {
		case (n.closed || strict) && meant != "":
			return refuse("unknown argument %s; did you mean %s? Nothing was done", quote(prefix+name), meant)
		case n.closed:
			return refuse("unknown argument %s; leave it out, or use one of %s. Nothing was done", quote(prefix+name), strings.Join(names, ", "))
		case meant != "":
			n.note("Unknown argument %s was ignored; did you mean %s?", quote(prefix+name), meant)
		default:
			n.note("Unknown argument %s was ignored.", quote(prefix+name))
		}
	}
	return nil
}

func areKin(a, b string) bool {
	return len(a) >= kinPrefix && len(b) >= kinPrefix && strings.EqualFold(a[:kinPrefix], b[:kinPrefix])
}

// synonym returns what to write in place of name, or "".
func synonym(name string, known []string) string {
	for _, s := range synonyms {
		if _, near := suggest.Nearest(name, s.names); near && slices.Contains(known, s.meant) {
			return s.meant + s.example
		}
	}
	return ""
}
