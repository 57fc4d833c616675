package patch

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"
)

// yaml.v3 says where a node begins but not where it ends, and its encoder would lay the whole file
// out anew. This file finds a node's bytes, so that an edit can replace just those.

const space = " \t\r\n"

var (
	lineBreak    = regexp.MustCompile(`\r\n|[\r\n\x{85}\x{2028}\x{2029}]`)
	properties   = regexp.MustCompile(`^([&!][^\s,\]}]*(\s|#.*)*)*`)
	doubleQuoted = regexp.MustCompile(`^(?s)"([^"\\]|\\.)*"`)
	singleQuoted = regexp.MustCompile(`^'([^']|'')*'`)
	flowClosing  = regexp.MustCompile(`^([\s,:]|#.*)*[\]}]`)
	commaAfter   = regexp.MustCompile(`^(\s|#.*\n)*,`)
	colonAfter   = regexp.MustCompile(`^\s*:`)
)

func inFlow(node *yaml.Node) bool { return node.Style&yaml.FlowStyle != 0 }

// start returns the offset of a node, its anchor and tag included.
func (d *document) start(node *yaml.Node) int {
	offset := 0
	if breaks := lineBreak.FindAllStringIndex(d.text, node.Line-1); len(breaks) > 0 {
		offset = breaks[len(breaks)-1][1]
	}
	for range node.Column - 1 {
		_, size := utf8.DecodeRuneInString(d.text[offset:])
		offset += size
	}
	return offset
}

// past returns the end of pattern's match at offset, or offset if there is none.
func (d *document) past(pattern *regexp.Regexp, offset int) int {
	return offset + len(pattern.FindString(d.text[offset:]))
}

// content returns the offset of a node after its anchor and tag.
func (d *document) content(node *yaml.Node) int { return d.past(properties, d.start(node)) }

// end returns the offset after a node, before any comment.
func (d *document) end(node *yaml.Node) int {
	switch {
	case node.Kind == yaml.AliasNode:
		return min(d.start(node)+len("*"+node.Value), len(d.text))
	case inFlow(node):
		return d.past(flowClosing, d.contentEnd(node))
	case node.Kind != yaml.ScalarNode:
		return d.contentEnd(node)
	case node.Style&yaml.DoubleQuotedStyle != 0:
		return d.past(doubleQuoted, d.content(node))
	case node.Style&yaml.SingleQuotedStyle != 0:
		return d.past(singleQuoted, d.content(node))
	case node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		return d.lineEnd(d.pastLetters(d.lineEnd(d.content(node)), node.Value))
	case node.Value == "":
		return d.start(node) + len(strings.TrimRight(d.text[d.start(node):d.content(node)], space))
	default:
		return d.pastLetters(d.content(node), node.Value)
	}
}

// contentEnd returns the offset after a collection's last member, or after an empty one's bracket.
func (d *document) contentEnd(node *yaml.Node) int {
	if len(node.Content) == 0 {
		return min(d.content(node)+1, len(d.text))
	}
	return d.end(node.Content[len(node.Content)-1])
}

// pastLetters finds the end of an unquoted scalar, whose source differs from its value only in space.
func (d *document) pastLetters(offset int, value string) int {
	for i := range len(value) {
		if !strings.Contains(space, value[i:i+1]) {
			offset = min(len(d.text)-len(strings.TrimLeft(d.text[offset:], space))+1, len(d.text))
		}
	}
	return offset
}

func (d *document) lineStart(offset int) int {
	return strings.LastIndexAny(d.text[:offset], "\r\n") + 1
}

func (d *document) lineEnd(offset int) int {
	if i := strings.IndexAny(d.text[offset:], "\r\n"); i >= 0 {
		return offset + i
	}
	return len(d.text)
}

// newline returns the ending of the first line.
func (d *document) newline() string {
	if strings.HasPrefix(d.text[d.lineEnd(0):], "\r\n") {
		return "\r\n"
	}
	return "\n"
}

// dash returns the offset of the "-" that begins an item of a block list.
func (d *document) dash(item *yaml.Node) int {
	for end := d.start(item); end > 0; end = d.lineStart(end) - 1 {
		line := d.text[d.lineStart(end):end]
		if rest := strings.TrimLeft(line, " "); strings.HasPrefix(rest, "-") {
			return end - len(rest)
		}
	}
	return 0
}
