// Package textcut measures and cuts text without splitting a character.
//
// Lengths are in UTF-16 units, which is how the Harness and JavaScript clients count "characters",
// unless a name says bytes. A negative length counts as zero.
package textcut

import (
	"unicode/utf16"
	"unicode/utf8"
)

// Len returns the length of s in UTF-16 units.
func Len(s string) int {
	units := 0
	for _, r := range s {
		units += utf16.RuneLen(r)
	}
	return units
}

// Head returns the longest start of s that fits in units.
func Head(s string, units int) string { return head(s, units, utf16.RuneLen) }

// HeadJSON returns the longest start of s that fits in n bytes of a JSON string.
func HeadJSON(s string, n int) string { return head(s, n, sizeInJSON) }

func head(s string, room int, sizeOf func(rune) int) string {
	for i, r := range s {
		if room -= sizeOf(r); room < 0 {
			return s[:i]
		}
	}
	return s
}

// Tail returns the longest end of s that fits in units.
func Tail(s string, units int) string { return tail(s, units, utf16.RuneLen) }

// TailJSON returns the longest end of s that fits in n bytes of a JSON string.
func TailJSON(s string, n int) string { return tail(s, n, sizeInJSON) }

func tail(s string, room int, sizeOf func(rune) int) string {
	start := len(s)
	for start > 0 {
		r, size := utf8.DecodeLastRuneInString(s[:start])
		if room -= sizeOf(r); room < 0 {
			break
		}
		start -= size
	}
	return s[start:]
}

// From returns what [Head] leaves of s.
func From(s string, units int) string { return s[len(Head(s, units)):] }

// Ellipsis returns s if it fits in units, and otherwise its [Head] followed by "…".
func Ellipsis(s string, units int) string {
	if head := Head(s, units); len(head) < len(s) {
		return head + "…"
	}
	return s
}

// HeadBytes returns the longest start of s that fits in n bytes.
func HeadBytes(s string, n int) string {
	if n >= len(s) {
		return s
	}
	end := max(n, 0)
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end]
}

// TailBytes returns the longest end of s that fits in n bytes.
func TailBytes(s string, n int) string {
	if n >= len(s) {
		return s
	}
	start := len(s) - max(n, 0)
	for start < len(s) && !utf8.RuneStart(s[start]) {
		start++
	}
	return s[start:]
}

// sizeInJSON returns the most bytes that a character takes in a JSON string.
func sizeInJSON(r rune) int {
	switch {
	case r == '"', r == '\\', r == '\n', r == '\r', r == '\t':
		return 2
	case r < ' ', r == '\u2028', r == '\u2029':
		return 6
	default:
		return utf8.RuneLen(r)
	}
}
