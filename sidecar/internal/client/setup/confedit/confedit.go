// Package confedit changes single values in JSON and TOML text and leaves every other byte alone.
package confedit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// Format is the syntax of a file.
type Format string

// The formats. JSON includes comments and trailing commas.
const (
	JSON Format = "json"
	TOML Format = "toml"
)

// Object is a JSON object or TOML table that is written in the order given.
type Object []Field

// Field is one member of an [Object].
type Field struct {
	Key   string
	Value any
}

// MarshalJSON keeps the order of the fields.
func (o Object) MarshalJSON() ([]byte, error) {
	members := make([]string, len(o))
	for i, field := range o {
		members[i] = compactJSON(field.Key) + ":" + compactJSON(field.Value)
	}
	return []byte("{" + strings.Join(members, ",") + "}"), nil
}

// Edit sets the value at Path, making any missing parents, or deletes it if Value is nil.
// A value is a string, a bool, an int, a []string or an [Object] of these.
type Edit struct {
	Path  []string
	Value any
}

const byteOrderMark = "\ufeff"

// editor works on text without a byte order mark that decode has accepted.
type editor interface {
	decode(text string) (map[string]any, error)
	set(text string, path []string, value any) (string, error)
	remove(text string, path []string) (string, error)
}

func (f Format) editor() editor {
	if f == TOML {
		return tomlEditor{}
	}
	return jsonEditor{}
}

// Decode returns the data in text. An error gives the place of the fault, never the text there,
// which may be a secret.
func (f Format) Decode(text string) (map[string]any, error) {
	return f.editor().decode(strings.TrimPrefix(text, byteOrderMark))
}

// Inline returns value as it would be written on one line.
func (f Format) Inline(value any) string {
	if f == TOML {
		return tomlValue(value)
	}
	return compactJSON(value)
}

// Apply returns text with the edits made. It parses each result, and fails unless the edit is the
// only difference in the data.
func (f Format) Apply(text string, edits ...Edit) (string, error) {
	body, hadMark := strings.CutPrefix(text, byteOrderMark)
	for _, edit := range edits {
		var err error
		if body, err = apply(f.editor(), body, edit); err != nil {
			return "", err
		}
	}
	if hadMark {
		return byteOrderMark + body, nil
	}
	return body, nil
}

func apply(e editor, text string, edit Edit) (string, error) {
	want, err := e.decode(text)
	if err != nil {
		return "", err
	}
	var edited string
	if edit.Value == nil {
		if _, found := At(want, edit.Path...); !found {
			return text, nil
		}
		edited, err = e.remove(text, edit.Path)
	} else {
		if err := checkParents(want, edit.Path); err != nil {
			return "", err
		}
		edited, err = e.set(text, edit.Path, edit.Value)
	}
	if err != nil {
		return "", err
	}
	got, err := e.decode(edited)
	if err != nil || !differsOnlyBy(edit, want, got) {
		return "", fmt.Errorf("%s cannot be changed safely in this layout", strings.Join(edit.Path, "."))
	}
	return edited, nil
}

func checkParents(data map[string]any, path []string) error {
	for depth := 1; depth < len(path); depth++ {
		parent, _ := At(data, path[:depth]...)
		if _, isObject := parent.(map[string]any); parent != nil && !isObject {
			return errors.New(strings.Join(path[:depth], ".") + " must hold named entries, but holds something else")
		}
	}
	return nil
}

// differsOnlyBy consumes before and after.
func differsOnlyBy(edit Edit, before, after map[string]any) bool {
	if value, _ := At(after, edit.Path...); !Same(value, edit.Value) {
		return false
	}
	prune(before, edit.Path)
	prune(after, edit.Path)
	// Printing sorts the keys and, unlike ==, finds TOML's nan equal to itself.
	return reflect.DeepEqual(before, after) || fmt.Sprint(before) == fmt.Sprint(after)
}

// prune deletes the value at path and the parents that this leaves empty.
func prune(data map[string]any, path []string) {
	child, _ := data[path[0]].(map[string]any)
	if len(path) > 1 && child != nil {
		prune(child, path[1:])
	}
	if len(path) == 1 || len(child) == 0 {
		delete(data, path[0])
	}
}

// At returns the value at path in decoded data.
func At(data map[string]any, path ...string) (value any, found bool) {
	value = data
	for _, key := range path {
		parent, _ := value.(map[string]any)
		if value, found = parent[key]; !found {
			return nil, false
		}
	}
	return value, true
}

// Same reports whether two values, decoded or to be written, are the same data.
func Same(a, b any) bool {
	var plain [2]any
	for i, value := range []any{a, b} {
		if err := json.Unmarshal([]byte(compactJSON(value)), &plain[i]); err != nil {
			return false
		}
	}
	return reflect.DeepEqual(plain[0], plain[1])
}

// compactJSON returns "" for a value that JSON cannot hold, which then fails its edit's check.
func compactJSON(value any) string {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return strings.TrimSuffix(encoded.String(), "\n")
}

// nest wraps value in one object for each key of path.
func nest(path []string, value any) any {
	if len(path) == 0 {
		return value
	}
	return Object{{path[0], nest(path[1:], value)}}
}

// newlineOf returns the ending of text's first line.
func newlineOf(text string) string {
	if first, _, found := strings.Cut(text, "\n"); found && strings.HasSuffix(first, "\r") {
		return "\r\n"
	}
	return "\n"
}

func lineStart(text string, offset int) int { return strings.LastIndexByte(text[:offset], '\n') + 1 }

// indentAt returns the indentation of the line that holds offset.
func indentAt(text string, offset int) string {
	line := text[lineStart(text, offset):]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}
