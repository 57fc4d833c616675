package confedit

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

type tomlEditor struct{}

func (tomlEditor) decode(text string) (map[string]any, error) {
	data := map[string]any{}
	err := toml.Unmarshal([]byte(text), &data)
	if fault, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := fault.Position()
		return nil, fmt.Errorf("it is not valid TOML at line %d, column %d", line, column)
	} else if err != nil {
		return nil, fmt.Errorf("it is not valid TOML: %w", err)
	}
	return data, nil
}

// statement is a table header or a key with its value.
type statement struct {
	path []string
	// scope is how many keys of path the enclosing header or inline table gives.
	scope                  int
	header                 bool
	start, valueStart, end int
	inlineTable            bool
	members                []statement
}

func (s statement) within(path []string) bool { return hasPrefix(s.path, path) }

func hasPrefix(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}

func parseTOML(text string) ([]statement, error) {
	var parser unstable.Parser
	parser.Reset([]byte(text))
	var statements []statement
	var table []string
	for parser.NextExpression() {
		node := parser.Expression()
		if node.Kind == unstable.KeyValue {
			statements = append(statements, keyValue(text, table, node))
			continue
		}
		keys, start, end := keysOf(node)
		table = keys
		start = len(strings.TrimRight(text[:start], "[ \t"))
		end = len(text) - len(strings.TrimLeft(text[end:], "] \t"))
		statements = append(statements, statement{path: keys, scope: len(keys), header: true, start: start, end: end})
	}
	return statements, parser.Error()
}

func keyValue(text string, table []string, node *unstable.Node) statement {
	keys, start, keyEnd := keysOf(node)
	s := statement{
		path: slices.Concat(table, keys), scope: len(table),
		start: start, valueStart: len(text) - len(strings.TrimLeft(text[keyEnd:], "= \t")), end: endOf(node),
		inlineTable: node.Value().Kind == unstable.InlineTable,
	}
	for members := node.Value().Children(); s.inlineTable && members.Next(); {
		s.members = append(s.members, keyValue(text, s.path, members.Node()))
	}
	return s
}

func keysOf(node *unstable.Node) (keys []string, start, end int) {
	for parts := node.Key(); parts.Next(); {
		if keys == nil {
			start = int(parts.Node().Raw.Offset)
		}
		keys, end = append(keys, string(parts.Node().Data)), endOf(parts.Node())
	}
	return keys, start, end
}

func endOf(node *unstable.Node) int { return int(node.Raw.Offset + node.Raw.Length) }

// enclosing returns the innermost inline table that path lies in, if any, and the statements there.
func enclosing(statements []statement, path []string) (*statement, []statement) {
	for _, s := range statements {
		if s.inlineTable && len(s.path) < len(path) && hasPrefix(path, s.path) {
			if inner, members := enclosing(s.members, path); inner != nil {
				return inner, members
			}
			return &s, s.members
		}
	}
	return nil, statements
}

func (e tomlEditor) set(text string, path []string, value any) (string, error) {
	statements, err := parseTOML(text)
	if err != nil {
		return "", err
	}
	inline, statements := enclosing(statements, path)
	if i := slices.IndexFunc(statements, func(s statement) bool { return s.within(path) }); i >= 0 {
		if old := statements[i]; !old.header && len(old.path) == len(path) {
			return text[:old.valueStart] + tomlValue(value) + text[old.end:], nil
		}
		if text, err = e.remove(text, path); err != nil {
			return "", err
		}
		return e.set(text, path, value)
	}
	if inline == nil {
		return addStatement(text, statements, path, value), nil
	}
	pair := tomlPair(path[len(inline.path):], value)
	if len(statements) == 0 {
		return text[:inline.valueStart+1] + " " + pair + " " + text[inline.valueStart+1:], nil
	}
	end := statements[len(statements)-1].end
	return text[:end] + ", " + pair + text[end:], nil
}

// addStatement adds a key beside its siblings. A table, or a key that has no siblings to join,
// gets a header at the end of the file.
func addStatement(text string, statements []statement, path []string, value any) string {
	newline, parent := newlineOf(text), path[:len(path)-1]
	fields, isTable := value.(Object)
	if !isTable {
		for _, s := range slices.Backward(statements) {
			if s.within(parent) && s.scope <= len(parent) {
				end := lineEnd(text, s.end)
				return text[:end] + newline + indentAt(text, s.start) + tomlPair(path[s.scope:], value) + text[end:]
			}
		}
		if len(parent) == 0 {
			return tomlPair(path, value) + newline + text
		}
		path, fields = parent, Object{{path[len(parent)], value}}
	}
	lines := []string{"[" + tomlKey(path) + "]"}
	for _, field := range fields {
		lines = append(lines, tomlPair([]string{field.Key}, field.Value))
	}
	table := strings.Join(lines, newline)
	switch {
	case text == "":
		return table + newline
	case strings.HasSuffix(text, "\n"):
		return text + newline + table + newline
	default:
		return text + newline + newline + table
	}
}

func (tomlEditor) remove(text string, path []string) (string, error) {
	// From the last to the first, so that no key is left without its header in between.
	for {
		statements, err := parseTOML(text)
		if err != nil {
			return "", err
		}
		inline, statements := enclosing(statements, path)
		slices.Reverse(statements)
		i := slices.IndexFunc(statements, func(s statement) bool { return s.within(path) })
		switch {
		case i < 0:
			return text, nil
		case inline != nil:
			text = removeInline(text, statements[i])
		default:
			text = removeLine(text, statements[i])
		}
	}
}

var commaAfter = regexp.MustCompile(`^(\s|#.*\n)*,[ \t]*`)

func removeInline(text string, s statement) string {
	before, after := text[:s.start], text[s.end:]
	if comma := commaAfter.FindString(after); comma != "" {
		return before + comma[:strings.LastIndexByte(comma, ',')] + after[len(comma):]
	}
	return strings.TrimSuffix(strings.TrimRight(before, " \t"), ",") + after
}

// removeLine keeps a comment on the line. A header takes the blank line above it along.
func removeLine(text string, s statement) string {
	before, end := text[:lineStart(text, s.start)], lineEnd(text, s.end)
	if comment := strings.TrimLeft(text[s.end:end], " \t"); comment != "" {
		return before + indentAt(text, s.start) + comment + text[end:]
	}
	if s.header && strings.HasSuffix(trimNewline(before), "\n") {
		before = trimNewline(before)
	}
	if _, after, found := strings.Cut(text[end:], "\n"); found {
		return before + after
	}
	return trimNewline(before)
}

func trimNewline(text string) string { return strings.TrimSuffix(strings.TrimSuffix(text, "\n"), "\r") }

// lineEnd returns the offset of the line ending that follows offset.
func lineEnd(text string, offset int) int {
	if i := strings.IndexAny(text[offset:], "\r\n"); i >= 0 {
		return offset + i
	}
	return len(text)
}

var bareKey = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func tomlKey(path []string) string {
	keys := slices.Clone(path)
	for i, key := range keys {
		if !bareKey.MatchString(key) {
			keys[i] = tomlValue(key)
		}
	}
	return strings.Join(keys, ".")
}

func tomlPair(path []string, value any) string { return tomlKey(path) + " = " + tomlValue(value) }

func tomlValue(value any) string {
	var parts []string
	switch v := value.(type) {
	case Object:
		for _, field := range v {
			parts = append(parts, tomlPair([]string{field.Key}, field.Value))
		}
		return "{ " + strings.Join(parts, ", ") + " }"
	case []string:
		for _, item := range v {
			parts = append(parts, tomlValue(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	default:
		// A JSON scalar is a TOML one, except that TOML forbids a raw DEL.
		return strings.ReplaceAll(compactJSON(v), "\x7f", `\u007f`)
	}
}
