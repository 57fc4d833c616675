package toolkit

import (
	"context"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func textIn(t *testing.T, reply []byte) string {
	t.Helper()
	text := gjson.GetBytes(reply, "result.content.0.text")
	if !text.Exists() {
		t.Fatalf("no text in %s", reply)
	}
	return text.Str
}

func metaWith(capabilities string) string {
	return strings.Replace(modernMeta, "{}", "{"+capabilities+"}", 1)
}

func TestStateComesBackOnlyAsItWasSent(t *testing.T) {
	withSecret := func(secret string) *Set {
		set := sampleSet()
		set.Secret = secret
		return set
	}
	meta := "," + metaWith(`"elicitation":{}`)
	state := gjson.Get(post(t.Context(), withSecret("a"), call("ask", meta)).Body.String(), "result.requestState").Str
	repeat := func(state string) string {
		return call("ask", meta+`,"inputResponses":{"k":{"action":"accept","content":{"pick":"b"}}},"requestState":"`+state+`"`)
	}
	if got := post(t.Context(), withSecret("a"), repeat(state)).Body.String(); !strings.Contains(got, `"said":"sb"`) {
		t.Errorf("after a restart: %s", got)
	}
	_, signature, _ := strings.Cut(state, ".")
	for name, c := range map[string]struct{ secret, body string }{
		"another secret": {"b", repeat(state)},
		"another tool":   {"a", strings.Replace(repeat(state), "zdo", "brief", 1)},
		"changed":        {"a", repeat("e30." + signature)},
		"unsigned":       {"a", repeat("s")},
	} {
		if got := post(t.Context(), withSecret(c.secret), c.body).Body.String(); !strings.Contains(got, `-32602,"message":"requestState is not from`) {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestAskingEndsBeforeTheClientGivesUp(t *testing.T) {
	asked := 0
	set := &Set{Tools: []Tool{Define(Tool{Name: "zdo"}, func(_ context.Context, call *Call, _ struct{}) (any, error) {
		if call.CanAsk {
			asked++
			return nil, &AskError{State: "s", Forms: map[string]Form{"k": {}}}
		}
		return map[string]string{"state": call.State}, nil
	})}}
	state := ""
	for range 10 {
		reply := gjson.Parse(post(t.Context(), set, call("", `,"requestState":"`+state+`",`+metaWith(`"elicitation":{}`))).Body.String())
		if state = reply.Get("result.requestState").Str; state == "" {
			if got := reply.Get("result.structuredContent.state").Str; got != "s" || asked != maxRounds {
				t.Errorf("after %d forms: %s", asked, reply)
			}
			return
		}
	}
	t.Error("the tenth round asks for input")
}
