package toolkit

import (
	"context"
	"strings"
	"testing"
)

func TestAToolThatStartsWorkRefusesUnknownArguments(t *testing.T) {
	ran := false
	set := &Set{Tools: []Tool{Define(Tool{Name: "start", Hints: OpenWorld, Params: append([]Param{Folder("cwd", "")}, sampleParams...)},
		func(context.Context, *Call, struct{}) (struct{}, error) { ran = true; return struct{}{}, nil })}}
	for extra, want := range map[string]string{
		`"readOnly":true`:          `unknown argument "readOnly"; did you mean permissionPreset: "read-only"? Nothing was done`,
		`"read_only":true`:         `did you mean permissionPreset: "read-only"?`,
		`"sandbox":"read-only"`:    `did you mean permissionPreset?`,
		`"workspace":"/x"`:         `did you mean cwd?`,
		`"session_id":"s"`:         `did you mean sessionId?`,
		`"dryRun":true`:            `unknown argument "dryRun"; leave it out, or use one of cwd, prompt, sessionId,`,
		`"answers":[{"idd":"q"}]`:  `unknown argument "answers[0].idd"`,
		`"wait_for_previous":true`: "",
		`"sandbox":null`:           "",
	} {
		ran = false
		body := `{"id":1,"method":"tools/call","params":{"name":"start","arguments":{"prompt":"x",` + extra + `}}}`
		got := textIn(t, post(t.Context(), set, body).Body.Bytes())
		if ran != (want == "") || !strings.Contains(got, want) || ran && got != "{}" {
			t.Errorf("%s: ran %v, and gave %s", extra, ran, got)
		}
	}
}
