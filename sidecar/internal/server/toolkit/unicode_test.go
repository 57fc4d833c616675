package toolkit

import (
	"encoding/json"
	"testing"
)

func TestRawJSONLeavesAsValidUnicode(t *testing.T) {
	for raw, want := range map[string]string{
		`"\ud83d\ude00 \u00e9"`: `"\ud83d\ude00 \u00e9"`,
		`"cut \ud83d"`:          `"cut \ufffd"`,
		`"\uDE00\ud83d\n"`:      `"\ufffd\ufffd\n"`,
		`"\ud83d\ud83d\ude00"`:  `"\ufffd\ud83d\ude00"`,
		`"\\ud83d \\\ud83d"`:    `"\\ud83d \\\ufffd"`,
		"{\"caf\xe9\":1}":       "{\"caf\ufffd\":1}",
	} {
		result, err := succeeded(&Tool{TextOnly: true}, map[string]any{"output": json.RawMessage(raw)}, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := textIn(t, mustEncode(members{{"result", result}})); got != `{"output":`+want+`}` {
			t.Errorf("%s left as %s", raw, got)
		}
	}
}
