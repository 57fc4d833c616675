package bridge

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
)

// edgeBytes is how much of each end of an overlong line is kept, to find its id.
const edgeBytes = 512

var byteOrderMark = []byte("\ufeff")

// line is one line of input, without its byte order mark and outer white space.
type line struct {
	// text holds only the two ends of an overlong line.
	text     []byte
	overlong bool
}

// readLine returns the next line, or io.EOF after the last. It keeps at most limit bytes, yet
// reads a longer line to its end so that the next one is whole.
func readLine(r *bufio.Reader, limit int) (line, error) {
	var next line
	for {
		part, err := r.ReadSlice('\n')
		next.text = append(next.text, part...)
		unterminated := bytes.TrimSuffix(bytes.TrimSuffix(next.text, []byte("\n")), []byte("\r"))
		next.overlong = next.overlong || len(unterminated) > limit
		if next.overlong && len(next.text) > 2*edgeBytes {
			next.text = append(next.text[:edgeBytes:edgeBytes], next.text[len(next.text)-edgeBytes:]...)
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if err != nil && (len(next.text) == 0 || !errors.Is(err, io.EOF)) {
			return line{}, err
		}
		next.text = bytes.TrimSpace(bytes.TrimPrefix(next.text, byteOrderMark))
		return next, nil
	}
}

const (
	idMember     = `"id"\s*:\s*(-?(?:0|[1-9]\d*)|"[ !#-\[\]-~]*")\s*`
	stringMember = `"\w+"\s*:\s*"[^"\\]*"\s*`
)

// Clients write the id either before the parameters or after them.
var (
	leadingID  = regexp.MustCompile(`^\{\s*(?:` + stringMember + `,\s*)*` + idMember + `,`)
	trailingID = regexp.MustCompile(`,\s*` + idMember + `(?:,\s*` + stringMember + `)*\}$`)
)

// outerID finds the id of a request that cannot be decoded, so that its sender is not left
// waiting. It returns nil if there is none to be seen.
func outerID(text []byte) json.RawMessage {
	if match := leadingID.FindSubmatch(text[:min(len(text), edgeBytes)]); match != nil {
		return match[1]
	}
	if match := trailingID.FindSubmatch(text[max(0, len(text)-edgeBytes):]); match != nil {
		return match[1]
	}
	return nil
}
