// Package escape spells out characters that a reader would otherwise not see.
package escape

import (
	"fmt"
	"strings"
	"unicode"
)

// Where spells out the chosen characters, as in a Go string.
func Where(text string, chosen func(rune) bool) string {
	var escaped strings.Builder
	for _, r := range text {
		switch {
		case !chosen(r):
			escaped.WriteRune(r)
		case r > 0xffff:
			fmt.Fprintf(&escaped, `\U%08x`, r)
		default:
			fmt.Fprintf(&escaped, `\u%04x`, r)
		}
	}
	return escaped.String()
}

// Hidden spells out what steers a terminal, is invisible or only looks like a space, and keeps
// lines and tabs. A person who approves a command must see all of it.
func Hidden(text string) string {
	return Where(text, func(r rune) bool {
		invisible := unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
		return r != '\n' && r != '\t' && (invisible || !unicode.IsPrint(r))
	})
}
