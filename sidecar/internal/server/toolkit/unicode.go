package toolkit

import (
	"bytes"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

const escapeLength = len(`\u0000`)

// validUnicode puts U+FFFD for stray bytes and halves of surrogate pairs in JSON, which it may
// change in place. They get past the encoder in raw JSON, and a model's API refuses every later
// request of a conversation that holds one.
func validUnicode(data []byte) []byte {
	if !utf8.Valid(data) {
		data = bytes.ToValidUTF8(data, []byte(string(utf8.RuneError)))
	}
	for rest := data; ; {
		at := bytes.IndexByte(rest, '\\')
		if at < 0 {
			return data
		}
		rest = rest[at:]
		switch unit := escapedUnit(rest); {
		case !utf16.IsSurrogate(unit):
			rest = rest[2:]
		case utf16.DecodeRune(unit, escapedUnit(rest[escapeLength:])) != utf8.RuneError:
			rest = rest[2*escapeLength:]
		default:
			rest = rest[copy(rest, `\ufffd`):]
		}
	}
}

// escapedUnit returns the UTF-16 unit whose escape text starts with, or zero.
func escapedUnit(text []byte) rune {
	if len(text) < escapeLength || text[0] != '\\' || text[1] != 'u' {
		return 0
	}
	unit, _ := strconv.ParseUint(string(text[2:escapeLength]), 16, 16)
	return rune(unit)
}
