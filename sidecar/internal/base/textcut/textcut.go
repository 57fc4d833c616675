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
func Head(s string, units int) string {
	for i, r := range s {
		if units -= utf16.RuneLen(r); units < 0 {
			return s[:i]
		}
	}
	return s
}

// Tail returns the longest end of s that fits in units.
func Tail(s string, units int) string {
	start := len(s)
	for start > 0 {
		r, size := utf8.DecodeLastRuneInString(s[:start])
		if units -= utf16.RuneLen(r); units < 0 {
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
