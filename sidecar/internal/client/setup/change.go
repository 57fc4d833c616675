package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/client/setup/confedit"
)

var (
	// addressKeys connect an entry over HTTP. Some hold the token.
	addressKeys = []string{"url", "httpUrl", "headers", "oauth", "http_headers", "env_http_headers", "bearer_token", "bearer_token_env_var"}
	// endpointVariables would tie the bridge to another home, or to one port.
	endpointVariables = []string{"DSH_HOME", "DSH_PROFILE", "DSH_MCP_URL"}
	// keptFlags, which take a value, and keptSwitches are the user's own choices for the bridge.
	keptFlags    = []string{"--client", "--timeout-ms", "--endpoint-file"}
	keptSwitches = []string{"--relay", "--selfcheck"}
)

// Change is a planned change of one file.
type Change struct {
	File file.Document
	// Lines show the change. They quote only new values, since old ones may be secrets.
	Lines []string

	text               string
	backUp, deleteFile bool
	// deleteDir also deletes the file's directory, if that is left empty.
	deleteDir bool
}

// Empty reports whether the file is as it should be already.
func (c Change) Empty() bool { return len(c.Lines) == 0 }

// Put plans to make the entry run launcher. In an entry of ours, the user's other settings stay.
func (e Entry) Put(launcher Launcher) (Change, error) {
	change := Change{File: e.File, backUp: true}
	edits := []confedit.Edit{{Path: e.Selector, Value: e.Value(launcher)}}
	if e.Ours() {
		edits = e.updates(launcher)
		change.Lines = e.describe(edits)
	} else {
		snippet, err := e.Snippet(launcher)
		if err != nil {
			return Change{}, err
		}
		if e.Present {
			change.Lines = []string{"- " + e.Name()}
		}
		for line := range strings.Lines(snippet) {
			change.Lines = append(change.Lines, "+ "+strings.TrimSuffix(line, "\n"))
		}
	}
	return e.edited(change, edits...)
}

func (e Entry) edited(c Change, edits ...confedit.Edit) (Change, error) {
	var err error
	if c.text, err = e.Format.Apply(e.File.Text, edits...); err != nil {
		return Change{}, fmt.Errorf("cannot change %s: %w; edit the file by hand", e.Path, err)
	}
	return c, nil
}

// updates returns the edits of single fields that differ from what is wanted.
func (e Entry) updates(launcher Launcher) []confedit.Edit {
	var edits []confedit.Edit
	want := func(value any, keys ...string) {
		if old, _ := confedit.At(e.fields, keys...); !confedit.Same(old, value) {
			edits = append(edits, confedit.Edit{Path: slices.Concat(e.Selector, keys), Value: value})
		}
	}
	launcher.Args = slices.Concat(launcher.Args, e.keptArgs())
	for _, field := range slices.Concat(e.shape.launch(launcher), e.shape.trusting(launcher)) {
		want(field.Value, field.Key)
	}
	if _, typed := e.fields["type"]; typed && e.shape.kind == "" {
		want("stdio", "type")
	}
	for _, field := range envObject(launcher.Env) {
		want(field.Value, e.shape.envKey, field.Key)
	}
	for _, field := range e.shape.defaults {
		if _, chosen := e.fields[field.Key]; !chosen {
			want(field.Value, field.Key)
		}
	}
	for _, name := range endpointVariables {
		if _, needed := launcher.Env[name]; !needed {
			want(nil, e.shape.envKey, name)
		}
	}
	// Without its own token, a limited client would get the main one.
	if env, _ := confedit.At(e.fields, e.shape.envKey, tokenVariable); !tokenOf(fmt.Sprint(env)).MayBeLimited() {
		want(nil, e.shape.envKey, tokenVariable)
	}
	for _, key := range addressKeys {
		want(nil, key)
	}
	return edits
}

func (e Entry) keptArgs() []string {
	var kept []string
	args := e.Launcher().Args
	for i, arg := range args {
		switch flag, _, joined := strings.Cut(arg, "="); {
		case slices.Contains(keptSwitches, flag), slices.Contains(keptFlags, flag) && joined:
			kept = append(kept, arg)
		case slices.Contains(keptFlags, flag) && i+1 < len(args):
			kept = append(kept, arg, args[i+1])
		}
	}
	return kept
}

func (e Entry) describe(edits []confedit.Edit) []string {
	var lines []string
	for _, edit := range edits {
		name := strings.Join(edit.Path, ".")
		if _, had := confedit.At(e.data, edit.Path...); had {
			lines = append(lines, "- "+name)
		}
		if edit.Value != nil {
			lines = append(lines, "+ "+name+" = "+e.Format.Inline(edit.Value))
		}
	}
	return lines
}

// Remove plans to delete the entry, and ours of that name in its other places. The first change is
// of the entry's own file.
func (e Entry) Remove() ([]Change, error) {
	byFile := [][]Entry{{e}}
	for _, other := range e.elsewhere {
		switch at := slices.IndexFunc(byFile, func(same []Entry) bool { return same[0].Path == other.Path }); {
		case !other.Ours():
		case at >= 0:
			byFile[at] = append(byFile[at], other)
		default:
			byFile = append(byFile, []Entry{other})
		}
	}
	changes := make([]Change, len(byFile))
	for i, same := range byFile {
		var err error
		if changes[i], err = same[0].removeWith(same[1:]); err != nil {
			return nil, err
		}
	}
	return changes, nil
}

// removeWith plans to delete entries of one file. If nothing else has changed since the only one
// was added, the file returns to its very bytes before that, or goes if there was none.
func (e Entry) removeWith(others []Entry) (Change, error) {
	change := Change{File: e.File, backUp: true}
	if !e.Present {
		return change, nil
	}
	var edits []confedit.Edit
	for _, entry := range append([]Entry{e}, others...) {
		change.Lines, edits = append(change.Lines, "- "+entry.Name()), append(edits, confedit.Edit{Path: entry.Selector})
	}
	if len(others) > 0 {
		return e.edited(change, edits...)
	}
	backups := e.File.Backups()
	for _, path := range slices.Backward(backups) {
		if before, err := os.ReadFile(path); err == nil && e.wasAddedTo(string(before)) {
			change.text = string(before)
			return change, nil
		}
	}
	// A linked file is one of the user's dotfiles by now.
	if change.deleteFile = e.wasAddedTo("") && !isLink(e.Path); change.deleteFile {
		change.backUp = !e.holdsOnlyWhatSetupWrites()
		return change, nil
	}
	return e.edited(change, edits...)
}

func (e Entry) holdsOnlyWhatSetupWrites() bool {
	launcher := e.Launcher()
	delete(launcher.Env, "DSH_HOME")
	return e.bridgeProgram() == launcher.Command && len(launcher.Env) == 0 && e.token() == Token{}
}

func (e Entry) wasAddedTo(text string) bool {
	before, err := e.parse(text)
	if err != nil || before.Present {
		return false
	}
	added, err := before.Put(e.Launcher())
	return err == nil && added.text == e.File.Text
}

// Write makes the change, and returns the path of the backup if there was a file to back up.
func (c Change) Write() (backup string, err error) {
	if err := c.File.Writable(); err != nil {
		return "", err
	}
	if c.backUp && c.File.Exists() {
		if backup, err = c.File.BackUp(); err != nil {
			return "", err
		}
	}
	if !c.deleteFile {
		return backup, c.File.Replace(c.text, false)
	}
	if err = c.File.Delete(); err == nil && c.deleteDir {
		_ = os.Remove(filepath.Dir(c.File.Path))
	}
	return backup, err
}
