package dshtools

import (
	"bytes"
	"encoding/json"
	"maps"
	"math"

	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/harness/fold"
)

const (
	// leastTextBytes is kept of an answer however little room there is.
	leastTextBytes = 200
	// cutNoteBytes is room for saying that a text was cut, and for what is added to a result after it has been fitted.
	cutNoteBytes = 500
	// leastShare is the smallest part of a reply that is worth giving to a result, and briefBytes what one takes without.
	leastShare = 1800
	briefBytes = 135
)

const outputOmittedNote = "output is too large to show; pass maxChars: 0 to dsh_wait_session for it."

// fit cuts a whole result down to size. It keeps the end of the answer, which is where a conclusion is.
// A structured answer is whole or left out, and comes before the rest.
func (r *turnResult) fit(size int) {
	// Encoding a long text only to measure it would copy it several times.
	if len(r.Text) < size && encodedSize(r) <= size-cutNoteBytes {
		return
	}
	text, output, digest := r.Text, r.Output, r.Digest
	r.Text, r.Digest = "", nil
	for _, command := range []*CommandResult{r.Setup, r.Verify} {
		if command != nil {
			command.Output = textcut.TailJSON(command.Output, size/5)
		}
	}
	// Beside a structured answer, a digest can be as small as this.
	const leastDigestBytes = 700
	if output != nil && encodedSize(r) > size-cutNoteBytes-leastTextBytes-leastDigestBytes {
		r.Output, r.OutputOmitted = nil, true
		r.note(outputOmittedNote)
	}
	if digest != nil {
		r.Digest = shortened(*digest, max(size-cutNoteBytes-encodedSize(r)-len(text), (size-cutNoteBytes-encodedSize(r))/2))
	}
	r.Text = textcut.TailJSON(text, max(size-cutNoteBytes-encodedSize(r), leastTextBytes))
	r.noteCut(text)
}

// briefResult stands for a result that a reply has no room for.
type briefResult struct {
	SessionID string `json:"sessionId"`
	Status    string `json:"status"`
	Truncated bool   `json:"truncated"`
}

// share fits whole results, in place, into one reply. As many as can have a part of it, and the others are brief.
func share(results []WaitResult, room int) (shared []any, briefs int) {
	for i := range results {
		result, later := &results[i], len(results)-i-1
		spare := room - later*briefBytes
		part, size := min(max(room/(later+1), leastShare), spare), math.MaxInt
		// Measuring is slow, so a result is not looked at once there is no share left for it.
		if part >= leastShare {
			if size = nestedSize(result, 2); size > part {
				result.fit(part * 9 / 10)
				size = nestedSize(result, 2)
			}
		}
		if size <= spare {
			shared, room = append(shared, result), room-size
		} else {
			shared, room, briefs = append(shared, briefResult{result.SessionID, result.Status, true}), room-briefBytes, briefs+1
		}
	}
	return shared, briefs
}

// shortened cuts a digest's outputs, and then drops entries from its largest list until it fits, or each has one left.
func shortened(digest fold.Digest, size int) *fold.Digest {
	fits := func() bool { return nestedSize(digest, 1) <= size }
	if fits() {
		return &digest
	}
	digest.KeepOutput(size / 3)
	omitted := map[string]int{}
	maps.Copy(omitted, digest.Omitted)
	// A third at a time takes few rounds, each of which measures the whole.
	drop := func(list string, length int) int {
		count := max(1, length/3)
		omitted[list] += count
		return count
	}
	for digest.Omitted = omitted; !fits(); {
		files, commands, failures := spareBytes(digest.FilesChanged), spareBytes(digest.Commands), spareBytes(digest.FailedToolCalls)
		switch decisions := spareBytes(digest.Decisions); max(files, commands, failures, decisions) {
		case 0:
			return &digest
		case commands:
			digest.Commands = digest.Commands[drop("commands", len(digest.Commands)):]
		case failures:
			digest.FailedToolCalls = digest.FailedToolCalls[drop("failedToolCalls", len(digest.FailedToolCalls)):]
		case decisions:
			digest.Decisions = digest.Decisions[drop("decisions", len(digest.Decisions)):]
		default:
			digest.FilesChanged = digest.FilesChanged[:len(digest.FilesChanged)-drop("filesChanged", len(digest.FilesChanged))]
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

// encoded returns a value as a result's text has it.
func encoded(value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(value) // A result that does not encode fails when it is sent.
	return text.Bytes()
}

func encodedSize(value any) int { return len(encoded(value)) }

// nestedSize is the size of a value that lies that many levels deep in a result, and is indented further.
func nestedSize(value any, depth int) int {
	text := encoded(value)
	return len(text) + 2*depth*bytes.Count(text, []byte("\n"))
}
