package search

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"dsh-mcp/sidecar/internal/textcut"
)

// snippetLead is how much text comes before the hit in a snippet, in UTF-16 units.
const snippetLead = 60

// Fold removes the differences of letter case. It maps each character to exactly one, so "ß" does
// not become "ss"; going through upper case joins forms such as "σ" and "ς".
func Fold(text string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, text)
}

// Contains reports whether query is in text, whatever the letter case.
func Contains(text, query string) bool { return strings.Contains(Fold(text), Fold(query)) }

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
