package git

import (
	"strings"
	"unicode/utf8"

	"dsh-mcp/sidecar/internal/base/textcut"
)

// Page returns the start of diff: at most maxBytes, but at least one character. It ends with a whole
// line, unless the first line is longer than that.
func Page(diff string, maxBytes int) string {
	_, first := utf8.DecodeRuneInString(diff)
	page := diff[:max(first, len(textcut.HeadBytes(diff, maxBytes)))]
	if end := strings.LastIndexByte(page, '\n'); end >= 0 && len(page) < len(diff) {
		return page[:end+1]
	}
	return page
}
