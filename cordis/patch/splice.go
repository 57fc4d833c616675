package patch

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

const indentStep = "  "

func (d *document) splice(from, to int, text string) string {
	return d.text[:from] + text + d.text[max(from, to):]
}

// set puts value at path under an entry.
func (d *document) set(entry *yaml.Node, path []string, value any) (string, error) {
	parents, err := mappingsTo(entry, path)
	if err != nil {
		return "", err
	}
	depth := len(parents)
	parent, name, value := parents[depth-1], path[depth-1], nest(path[depth:], value)
	key, old := pairOf(parent, name)
	switch {
	case key == nil && inFlow(parent):
		return d.appendInFlow(parent, flow(name)+": "+flow(value)), nil
	case key == nil:
		indent := strings.Repeat(" ", parent.Content[0].Column-1)
		return d.appendLines(parent, indent+flow(name)+":"+d.block(value, indent)), nil
	case depth < len(path) && old.ShortTag() != nullTag:
		return "", fmt.Errorf("%s on line %d holds no keys; unset it first", name, key.Line)
	}
	from, to := d.past(colonAfter, d.end(key)), d.end(old)
	if to = max(from, to); inFlow(parent) || inFlow(old) {
		return d.splice(from, to, " "+flow(value)), nil
	}
	written := d.block(value, strings.Repeat(" ", key.Column-1))
	if written[0] != ' ' {
		// The comment on the old value's line stays on the key's.
		return d.splice(from, d.lineEnd(to), d.text[to:d.lineEnd(to)]+written), nil
	}
	if old.Kind == yaml.ScalarNode && old.Value != "" && old.Anchor == "" {
		return d.splice(d.start(old), to, written[1:]), nil
	}
	return d.splice(from, to, written), nil
}

func (d *document) appendRow(id string, config any) string {
	if d.root != nil && inFlow(d.root) && len(d.root.Content) > 0 {
		return d.appendInFlow(d.root, "{id: "+flow(id)+", config: "+flow(config)+"}")
	}
	row := func(indent string) string {
		inner := indent + indentStep
		return indent + "- id: " + flow(id) + d.newline() + inner + "config:" + d.block(config, inner)
	}
	switch {
	case d.root == nil && d.lineStart(len(d.text)) == len(d.text):
		return d.text + row("") + d.newline()
	case d.root == nil:
		return d.text + d.newline() + row("")
	case inFlow(d.root):
		from, to := d.start(d.root), d.end(d.root)
		before := strings.TrimRight(d.text[:from], " \t")
		if inside := strings.Trim(d.text[from:to], "[]"+space); inside != "" {
			before += inside + d.newline()
		}
		if strings.HasSuffix(before, "---") {
			before += d.newline()
		}
		return before + row("") + d.text[to:]
	default:
		dash := d.dash(d.root.Content[0])
		return d.appendLines(d.root, row(d.text[d.lineStart(dash):dash]))
	}
}

func (d *document) appendLines(collection *yaml.Node, lines string) string {
	end := d.lineEnd(d.end(collection))
	if endsInBlockScalar(collection) {
		// Its final line breaks are part of its value, so they must stay before the new lines.
		rest := d.text[end:]
		if kept := strings.LastIndexByte(rest[:len(rest)-len(strings.TrimLeft(rest, space))], '\n'); kept >= 0 {
			return d.splice(end+kept+1, 0, lines+d.newline())
		}
	}
	return d.splice(end, end, d.newline()+lines)
}

func endsInBlockScalar(node *yaml.Node) bool {
	for len(node.Content) > 0 {
		node = node.Content[len(node.Content)-1]
	}
	return node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0
}

func (d *document) appendInFlow(collection *yaml.Node, member string) string {
	if len(collection.Content) > 0 {
		member = ", " + member
	}
	end := d.contentEnd(collection)
	return d.splice(end, end, member)
}

func (d *document) removeKey(mapping *yaml.Node, name string) string {
	key, value := pairOf(mapping, name)
	return d.remove(mapping, d.start(key), d.end(value))
}

func (d *document) removeRow(row *yaml.Node) string {
	switch {
	case inFlow(d.root):
		return d.remove(d.root, d.start(row), d.end(row))
	case len(d.root.Content) > 1:
		return d.remove(d.root, d.dash(row), d.end(row))
	default:
		// The Harness refuses a file without a list.
		return d.splice(d.dash(row), d.end(row), strings.Join(append(d.comments(d.dash(row), d.end(row)), "[]"), d.newline()))
	}
}

// remove deletes a member of a collection with its comma or its line, but keeps its comments.
func (d *document) remove(collection *yaml.Node, from, to int) string {
	to = max(from, to)
	if inFlow(collection) {
		if comma := d.past(commaAfter, to); comma > to {
			return d.text[:from] + d.text[to:comma-1] + strings.TrimLeft(d.text[comma:], " ")
		}
		return strings.TrimSuffix(strings.TrimRight(d.text[:from], " "), ",") + d.text[to:]
	}
	start, end := d.lineStart(from), d.lineEnd(to)
	lead, comments := d.text[start:from], d.comments(from, end)
	switch {
	case len(comments) > 0:
		return d.splice(from, end, strings.Join(comments, d.newline()+strings.Repeat(" ", len(lead))))
	case strings.TrimSpace(lead) != "":
		return d.splice(from, len(d.text)-len(strings.TrimLeft(d.text[end:], space)), "")
	case end == len(d.text):
		return strings.TrimSuffix(strings.TrimSuffix(d.text[:start], "\n"), "\r")
	default:
		return d.splice(start, end+len(lineBreak.FindString(d.text[end:])), "")
	}
}

var comment = regexp.MustCompile(`(?:^|\s)(#[^\r\n]*)`)

// comments returns those between two offsets. A "#" inside a scalar begins none.
func (d *document) comments(from, to int) []string {
	outside := []byte(d.text)
	for node := range d.values {
		if node.Kind == yaml.ScalarNode && strings.Contains(node.Value, "#") {
			copy(outside[d.start(node):], strings.Repeat("x", d.end(node)-d.start(node)))
		}
	}
	var found []string
	for _, match := range comment.FindAllSubmatch(outside[from:max(from, to)], -1) {
		found = append(found, string(match[1]))
	}
	return found
}

// block returns what follows the colon of a key that is indented by indent.
func (d *document) block(value any, indent string) string {
	mapping, _ := value.(map[string]any)
	if len(mapping) == 0 {
		return " " + flow(value)
	}
	var lines strings.Builder
	for _, key := range slices.Sorted(maps.Keys(mapping)) {
		lines.WriteString(d.newline() + indent + indentStep + flow(key) + ":" + d.block(mapping[key], indent+indentStep))
	}
	return lines.String()
}

var plainWord = regexp.MustCompile(`^[A-Za-z/][\w./-]*$`)

// flow returns value on one line, in a form that is valid wherever it stands.
func flow(value any) string {
	var parts []string
	switch v := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			parts = append(parts, flow(key)+": "+flow(v[key]))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case []string:
		for _, item := range v {
			parts = append(parts, flow(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case string:
		if word := (yaml.Node{Kind: yaml.ScalarNode, Value: v}); plainWord.MatchString(v) && word.ShortTag() == "!!str" {
			return v
		}
		return strconv.Quote(v) // Go's escapes are among YAML's.
	default:
		return fmt.Sprint(v)
	}
}
