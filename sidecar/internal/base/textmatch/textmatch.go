// Package textmatch finds a query in text. It ignores letter case and nothing else: accents,
// Unicode normal forms and spaces count.
package textmatch

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"dsh-mcp/sidecar/internal/base/textcut"
)

// snippetLead is how much text comes before the hit in a snippet, in UTF-16 units.
const snippetLead = 60

// Fold removes the differences of letter case. It maps each character to exactly one, so "ß" does
// not become "ss"; going through upper case joins forms such as "σ" and "ς".
func Fold(text string) string { return string(appendFolded(make([]byte, 0, len(text)), text)) }

func appendFolded(folded []byte, text string) []byte {
	for _, r := range text {
		switch {
		case 'A' <= r && r <= 'Z':
			folded = append(folded, byte(r-'A'+'a'))
		case r < utf8.RuneSelf:
			folded = append(folded, byte(r))
		case '\u3000' <= r && r <= '\u9fff': // Chinese and Japanese have no case, and the look-up is slow
			folded = utf8.AppendRune(folded, r)
		default:
			folded = utf8.AppendRune(folded, unicode.ToLower(unicode.ToUpper(r)))
		}
	}
	return folded
}

// Matcher returns [Contains] for one query and many texts. It is for one goroutine.
func Matcher(query string) func(text string) bool {
	wanted := appendFolded(nil, query)
	var folded []byte
	return func(text string) bool {
		folded = appendFolded(folded[:0], text)
		return bytes.Contains(folded, wanted)
	}
}

// Contains reports whether query is in text, whatever the letter case.
func Contains(text, query string) bool { return Matcher(query)(text) }

// Snippet returns chars UTF-16 units of text around the first place where [Contains] finds query,
// with "…" at each end that was cut.
func Snippet(text, query string, chars int) (string, bool) {
	before, _, found := strings.Cut(Fold(text), Fold(query))
	if !found {
		return "", false
	}
	// Folding may change a character's size in bytes, but not the number of characters.
	start := 0
	for range utf8.RuneCountInString(before) {
		_, size := utf8.DecodeRuneInString(text[start:])
		start += size
	}
	lead := snippetLead
	if room := chars - textcut.Len(query); room < lead {
		lead = room / 2
	}
	start -= len(textcut.Tail(text[:start], lead))
	snippet := textcut.Ellipsis(text[start:], chars)
	if start > 0 {
		snippet = "…" + snippet
	}
	return snippet, true
}
