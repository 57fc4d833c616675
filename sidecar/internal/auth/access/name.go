package access

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"
	"unicode"
)

const (
	maxLabelRunes = 64
	maxIDLength   = 48
	unknownID     = "unknown"
)

var outsideID = regexp.MustCompile(`[^a-z0-9._-]+`)

// Named returns an unlimited caller, with name and version made fit for logs and results.
func Named(name, version, source string) Caller {
	name = Label(name)
	return Caller{ID: idOf(name), Name: name, Version: Label(version), Source: source}
}

// IDFor returns the id that a name or an id stands for.
func IDFor(nameOrID string) string {
	// An id that was cut may end in a dash, which a name would lose.
	if len(nameOrID) == maxIDLength && !outsideID.MatchString(nameOrID) {
		return nameOrID
	}
	return idOf(Label(nameOrID))
}

// Label reduces text to one short line.
func Label(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsControl(r) || unicode.IsSpace(r) })
	runes := []rune(strings.Join(words, " "))
	return strings.TrimSpace(string(runes[:min(len(runes), maxLabelRunes)]))
}

// idOf keeps dsh-mcp-server's ids, which stored owners bear. Where that form would drop a name's
// letters, a hash of the name keeps different callers apart.
func idOf(label string) string {
	lower := strings.ToLower(label)
	id := strings.Trim(outsideID.ReplaceAllString(lower, "-"), "-")
	if !strings.ContainsFunc(lower, func(r rune) bool { return r > unicode.MaxASCII }) {
		if id == "" {
			return unknownID
		}
		return id[:min(len(id), maxIDLength)]
	}
	if id == "" {
		id = "client"
	}
	sum := sha256.Sum256([]byte(lower))
	suffix := "-" + hex.EncodeToString(sum[:4])
	return id[:min(len(id), maxIDLength-len(suffix))] + suffix
}
