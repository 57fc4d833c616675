package cli

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestLogsSayWhoseOutputIsNotBelowItsCall(t *testing.T) {
	var out strings.Builder
	printer := eventPrinter{app: &app{stdout: &out}}
	for _, event := range []string{
		`{"type":"tool/call","callId":"1","tool":"read","text":"a"}`,
		`{"type":"tool/call","callId":"2","tool":"read","text":"b"}`,
		`{"type":"tool/result","callId":"1","text":"in a"}`,
		`{"type":"tool/result","callId":"2","text":"in b"}`,
		`{"type":"tool/call","callId":"1","tool":"subagent","text":"c"}`,
		`{"type":"tool/call","subagent":"s","callId":"1","tool":"bash","text":"pwd"}`,
		`{"type":"tool/result","subagent":"s","callId":"1","text":"/"}`,
		`{"type":"tool/result","callId":"1","text":"done"}`,
	} {
		if err := printer.print(json.RawMessage(event)); err != nil {
			t.Fatal(err)
		}
	}
	const want = `read a
read b
from read a
  in a
from read b
  in b
subagent c
subagent s | bash pwd
subagent s |   /
  done
`
	if out.String() != want {
		t.Errorf("got:\n%s", &out)
	}
}
