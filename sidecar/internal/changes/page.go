package changes

import (
	"strings"
	"unicode/utf8"

	"dsh-mcp/sidecar/internal/textcut"
)

// Page returns at most maxBytes of diff from the byte offset cursor, and the next page's cursor or
// 0 at the end. A page ends with a whole line unless one line is longer than a page, and holds at
// least one character. A cursor outside diff gives an empty last page.
func Page(diff string, cursor, maxBytes int) (page string, next int) {
	if cursor < 0 || cursor >= len(diff) {
		return "", 0
	}
	rest := diff[cursor:]
	_, first := utf8.DecodeRuneInString(rest)
	page = rest[:max(first, len(textcut.HeadBytes(rest, maxBytes)))]
	if len(page) == len(rest) {
		return page, 0
	}
	if end := strings.LastIndexByte(page, '\n'); end >= 0 {
		page = page[:end+1]
	}
	return page, cursor + len(page)
}
