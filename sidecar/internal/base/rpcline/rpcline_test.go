package rpcline

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
)

func FuzzRead(f *testing.F) {
	f.Add("a\r\n\ufeffb\n\n"+strings.Repeat("c", 40)+"\nd", uint8(20))
	f.Fuzz(func(t *testing.T, input string, limit uint8) {
		reader := bufio.NewReaderSize(strings.NewReader(input), 16)
		for want := range strings.Lines(input) {
			got, err := Read(reader, int(limit))
			overlong := len(strings.TrimSuffix(strings.TrimSuffix(want, "\n"), "\r")) > int(limit)
			if err != nil || got.Overlong != overlong || (!overlong && string(got.Text) != strings.TrimSpace(strings.TrimPrefix(want, "\ufeff"))) {
				t.Fatalf("%q was read as %+v, %v", want, got, err)
			}
		}
		if _, err := Read(reader, int(limit)); !errors.Is(err, io.EOF) {
			t.Errorf("after the last line: %v", err)
		}
	})
}

// An id that is guessed from a message's ends is valid JSON, and one of the message's own members.
func FuzzOuterID(f *testing.F) {
	f.Add(`{"jsonrpc":"2.0","id":1,"params":{"id":2}}`)
	f.Add(`{"params":{"a":",\"id\":2}"},"id":"x","jsonrpc":"2.0"}`)
	f.Fuzz(func(t *testing.T, text string) {
		id := OuterID([]byte(text))
		if id == nil {
			return
		}
		var members map[string]json.RawMessage
		whole := json.Unmarshal([]byte(text), &members) == nil
		if !json.Valid(id) || (whole && members["id"] == nil) {
			t.Errorf("found %s in %s", id, text)
		}
	})
}
