package dshtools

import (
	"bytes"
	"encoding/json"
	"maps"

	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/harness/fold"
)

const (
	// leastTextBytes is kept of an answer however many results share a reply.
	leastTextBytes = 200
	// cutNoteBytes is room for saying that a text was cut.
	cutNoteBytes = 200
)

// shrinkTo fits a whole result into its share of a reply. The digest may take half of it.
func (r *waitResult) shrinkTo(share int) {
	if r.Digest != nil && encodedSize(r.Digest) > share/2 {
		r.Digest = shortened(*r.Digest, share/2)
	}
	text := r.Text
	r.Text = ""
	r.Text = textcut.TailBytes(text, max(share-encodedSize(r)-cutNoteBytes, leastTextBytes))
	r.noteCut(text)
}

// shortened drops entries from a digest's largest list until it fits, or each has one left.
func shortened(digest fold.Digest, size int) *fold.Digest {
	omitted := map[string]int{}
	maps.Copy(omitted, digest.Omitted)
	for digest.Omitted = omitted; encodedSize(digest) > size; {
		files, commands, failures := spareBytes(digest.FilesChanged), spareBytes(digest.Commands), spareBytes(digest.FailedToolCalls)
		switch max(files, commands, failures) {
		case 0:
			return &digest
		case commands:
			digest.Commands = digest.Commands[1:]
			omitted["commands"]++
		case failures:
			digest.FailedToolCalls = digest.FailedToolCalls[1:]
			omitted["failedToolCalls"]++
		default:
			digest.FilesChanged = digest.FilesChanged[:len(digest.FilesChanged)-1]
			omitted["filesChanged"]++
		}
	}
	return &digest
}

func spareBytes[T any](list []T) int {
	if len(list) <= 1 {
		return 0
	}
	return encodedSize(list)
}

// encodedSize returns the size of a value in a result's text, which is indented.
func encodedSize(value any) int {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(value) // A result that does not encode fails when it is sent.
	return encoded.Len()
}
