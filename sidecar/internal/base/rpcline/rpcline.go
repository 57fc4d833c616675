// Package rpcline reads JSON-RPC messages from a stream, one a line, in bounded memory.
package rpcline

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

// Line is one line of input, without its byte order mark and outer white space.
type Line struct {
	// Text holds only the two ends of an overlong line.
	Text     []byte
	Overlong bool
}

// Read returns the next line, or io.EOF after the last. It keeps at most limit bytes, yet
// reads a longer line to its end so that the next one is whole.
func Read(r *bufio.Reader, limit int) (Line, error) {
	var next Line
	for {
		part, err := r.ReadSlice('\n')
		next.Text = append(next.Text, part...)
		unterminated := bytes.TrimSuffix(bytes.TrimSuffix(next.Text, []byte("\n")), []byte("\r"))
		next.Overlong = next.Overlong || len(unterminated) > limit
		if next.Overlong && len(next.Text) > 2*edgeBytes {
			next.Text = append(next.Text[:edgeBytes:edgeBytes], next.Text[len(next.Text)-edgeBytes:]...)
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if err != nil && (len(next.Text) == 0 || !errors.Is(err, io.EOF)) {
			return Line{}, err
		}
		next.Text = bytes.TrimSpace(bytes.TrimPrefix(next.Text, byteOrderMark))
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

// OuterID finds the id of a request that cannot be decoded, so that its sender is not left
// waiting. It returns nil if there is none to be seen.
func OuterID(text []byte) json.RawMessage {
	if match := leadingID.FindSubmatch(text[:min(len(text), edgeBytes)]); match != nil {
		return match[1]
	}
	if match := trailingID.FindSubmatch(text[max(0, len(text)-edgeBytes):]); match != nil {
		return match[1]
	}
	return nil
}
