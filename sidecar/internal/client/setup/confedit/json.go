package confedit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

const jsonSpace = " \t\r\n"

type jsonEditor struct{}

// jsonFile is a parsed file. Its text has one more newline than the file, since hujson refuses a
// last line that is an unended comment.
type jsonFile struct {
	text string
	root hujson.Value
}

var jsonFault = regexp.MustCompile(`line \d+, column \d+`)

func parseJSON(text string) (*jsonFile, error) {
	root, err := hujson.Parse([]byte(text + "\n"))
	if err != nil {
		// A file of only comments and space is one that awaits its first setting.
		started := text + newlineOf(text) + "{}" + newlineOf(text)
		if text == "" || strings.HasSuffix(text, "\n") {
			started = text + "{}" + newlineOf(text)
		}
		if root, again := hujson.Parse([]byte(started + "\n")); again == nil {
			return &jsonFile{started + "\n", root}, nil
		}
		if strings.Contains(err.Error(), "unexpected EOF") {
			return nil, errors.New("it ends before its JSON is complete")
		}
		return nil, fmt.Errorf("it is not valid JSON at %s", jsonFault.FindString(err.Error()))
	}
	if root.Value.Kind() != '{' {
		return nil, errors.New("it must hold one JSON object, but holds something else")
	}
	return &jsonFile{text + "\n", root}, nil
}

func (f *jsonFile) String() string { return strings.TrimSuffix(f.root.String(), "\n") }

func (jsonEditor) decode(text string) (map[string]any, error) {
	file, err := parseJSON(text)
	if err != nil {
		return nil, err
	}
	file.root.Standardize()
	decoder := json.NewDecoder(bytes.NewReader(file.root.Pack()))
	decoder.UseNumber()
	var data map[string]any
	return data, decoder.Decode(&data)
}

// JSONExtras reports which additions to strict JSON text uses.
func JSONExtras(text string) (comments, trailingCommas bool) {
	file, err := parseJSON(strings.TrimPrefix(text, byteOrderMark))
	if err != nil {
		return false, false
	}
	for value := range file.root.All() {
		extra := slices.Concat(value.BeforeExtra, value.AfterExtra)
		var last *hujson.Value
		switch v := value.Value.(type) {
		case *hujson.Object:
			extra = append(extra, v.AfterExtra...)
			if len(v.Members) > 0 {
				last = &v.Members[len(v.Members)-1].Value
			}
		case *hujson.Array:
			extra = append(extra, v.AfterExtra...)
			if len(v.Elements) > 0 {
				last = &v.Elements[len(v.Elements)-1]
			}
		}
		comments = comments || len(bytes.TrimSpace(extra)) > 0
		trailingCommas = trailingCommas || last != nil && last.AfterExtra != nil
	}
	return comments, trailingCommas
}

// descend returns the deepest object on the way to path, and the keys that remain.
func (f *jsonFile) descend(path []string) (*hujson.Value, []string) {
	parent := &f.root
	for len(path) > 1 {
		object := parent.Value.(*hujson.Object)
		i := memberIndex(object, path[0])
		if i < 0 || object.Members[i].Value.Value.Kind() != '{' {
			break
		}
		parent, path = &object.Members[i].Value, path[1:]
	}
	return parent, path
}

// memberIndex finds the last member of a name, which is the one that JSON readers keep.
func memberIndex(object *hujson.Object, name string) int {
	for i, member := range slices.Backward(object.Members) {
		if member.Name.Value.(hujson.Literal).String() == name {
			return i
		}
	}
	return -1
}

func (jsonEditor) set(text string, path []string, value any) (string, error) {
	file, err := parseJSON(text)
	if err != nil {
		return "", err
	}
	parent, rest := file.descend(path)
	object, style := parent.Value.(*hujson.Object), file.styleOf(parent)
	written, err := style.write(nest(rest[1:], value))
	if err != nil {
		return "", err
	}
	if i := memberIndex(object, rest[0]); i >= 0 {
		object.Members[i].Value.Value = written
	} else {
		style.addMember(object, rest[0], written)
	}
	return file.String(), nil
}

// jsonStyle is how the members of one object are laid out. All is empty for an object on one line.
type jsonStyle struct{ newline, outer, indent, step string }

func (f *jsonFile) styleOf(parent *hujson.Value) jsonStyle {
	members, rootMembers := parent.Value.(*hujson.Object).Members, f.root.Value.(*hujson.Object).Members
	spansLines := func(v *hujson.Value) bool { return strings.Contains(f.text[v.StartOffset:v.EndOffset], "\n") }
	if len(members) > 0 && !spansLines(parent) || len(rootMembers) > 0 && !spansLines(&f.root) {
		return jsonStyle{}
	}
	style := jsonStyle{newline: newlineOf(f.text), outer: indentAt(f.text, parent.StartOffset), step: "  "}
	if len(rootMembers) > 0 {
		style.step = cmp.Or(indentAt(f.text, rootMembers[0].Name.StartOffset), style.step)
	}
	style.indent = style.outer + style.step
	if len(members) > 0 {
		style.indent = indentAt(f.text, members[len(members)-1].Name.StartOffset)
	}
	return style
}

func (s jsonStyle) write(value any) (hujson.ValueTrimmed, error) {
	text := compactJSON(value)
	if s.newline != "" {
		var indented bytes.Buffer
		if err := json.Indent(&indented, []byte(text), s.indent, s.step); err != nil {
			return nil, err
		}
		text = strings.ReplaceAll(indented.String(), "\n", s.newline)
	}
	parsed, err := hujson.Parse([]byte(text))
	return parsed.Value, err
}

// addMember appends after any comment on the last member, which so stays beside it.
func (s jsonStyle) addMember(object *hujson.Object, name string, value hujson.ValueTrimmed) {
	comments := strings.TrimRight(string(object.AfterExtra), jsonSpace)
	closing := string(object.AfterExtra[len(comments):])
	member := hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: hujson.Extra(comments + s.newline + s.indent), Value: hujson.Literal(compactJSON(name))},
		Value: hujson.Value{Value: value},
	}
	if s.newline != "" {
		member.Value.BeforeExtra = hujson.Extra(" ")
	}
	if count := len(object.Members); count == 0 && !strings.Contains(closing, "\n") {
		closing = s.newline + s.outer
	} else if count > 0 && object.Members[count-1].Value.AfterExtra != nil {
		member.Value.AfterExtra = hujson.Extra{} // hujson's mark of a trailing comma
	}
	object.Members, object.AfterExtra = append(object.Members, member), hujson.Extra(closing)
}

func (jsonEditor) remove(text string, path []string) (string, error) {
	file, err := parseJSON(text)
	if err != nil {
		return "", err
	}
	parent, rest := file.descend(path)
	object := parent.Value.(*hujson.Object)
	for i := memberIndex(object, rest[0]); i >= 0; i = memberIndex(object, rest[0]) {
		removeMember(object, i)
	}
	return file.String(), nil
}

// removeMember keeps the comments around the member: they may be about its neighbours.
func removeMember(object *hujson.Object, i int) {
	removed := object.Members[i]
	object.Members = slices.Delete(object.Members, i, i+1)
	following := &object.AfterExtra
	if i < len(object.Members) {
		following = &object.Members[i].Name.BeforeExtra
	}
	*following = joinExtras(removed.Name.BeforeExtra, joinExtras(removed.Value.AfterExtra, *following))

	if len(object.Members) == 0 && len(bytes.TrimSpace(object.AfterExtra)) == 0 {
		object.AfterExtra = nil
	}
	if i == 0 || i < len(object.Members) {
		return
	}
	// The new last member has a trailing comma only if the old one had.
	if last := &object.Members[i-1].Value; removed.Value.AfterExtra == nil {
		object.AfterExtra, last.AfterExtra = slices.Concat(last.AfterExtra, object.AfterExtra), nil
	} else if last.AfterExtra == nil {
		last.AfterExtra = hujson.Extra{}
	}
}

// joinExtras drops the space at the end of first, unless that would join two lines.
func joinExtras(first, second hujson.Extra) hujson.Extra {
	comments := bytes.TrimRight(first, jsonSpace)
	if len(comments) > 0 && !bytes.HasPrefix(bytes.TrimLeft(second, " \t\r"), []byte("\n")) {
		comments = first
	}
	return slices.Concat(hujson.Extra(comments), second)
}
