//go:build unix

package evidence_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

const verdictSchema = `{"type":"object","properties":{"safe":{"type":"boolean"}},"required":["safe"]}`

func withSchema(t *testing.T, schema any) rig.Object {
	t.Helper()
	return rig.Object{"cwd": rig.TempDir(t), "outputSchema": schema}
}

func TestAnAnswerThatFitsIsReturnedAsOutput(t *testing.T) {
	t.Parallel()
	h := shared(t)
	for _, schema := range []any{json.RawMessage(verdictSchema), verdictSchema, "\ufeff " + verdictSchema + "\r\n"} {
		result := h.MCP(t).Call(t, "dsh_run_prompt", task(withSchema(t, schema),
			model.Say("Checking {things}."), model.Bash("true"), model.Say("So:\n```json\n{\"safe\": true}\n```")))
		rig.Expect(t, result, "status", "completed", "output", rig.Object{"safe": true})
		requests := h.Model.Requests(sessionOf(result))
		rig.Contains(t, requests[len(requests)-1].Prompt, "Follow the script", `"required":["safe"]`)
		rig.Expect(t, h.MCP(t).Call(t, "dsh_wait_session", about(result)), "output.safe", true)
	}
}

func TestAWrongAnswerGetsOneRepairTurn(t *testing.T) {
	t.Parallel()
	h := shared(t)
	client, wrong := h.MCP(t), model.Say(`{"safe":"yes"}`)
	repaired := client.Call(t, "dsh_run_prompt", task(withSchema(t, verdictSchema),
		model.Bash("exit 1"), wrong, model.NextTurn(), model.Say(`{"safe":false}`)))
	rig.Expect(t, repaired, "status", "completed", "output", rig.Object{"safe": false}, "digest.commands.#", 1, "digest.usage.inputTokens", 300)
	rig.Contains(t, h.Model.Requests(sessionOf(repaired))[2].Prompt, "cannot be used", "safe", "want boolean")

	failed := client.Call(t, "dsh_continue_session", task(rig.Object{"sessionId": sessionOf(repaired), "outputSchema": verdictSchema},
		wrong, model.NextTurn(), model.Say("I will not."), model.NextTurn(), model.Say(`{"safe":true}`)))
	rig.Expect(t, failed, "status", "error", "output", nil)
	rig.Contains(t, failed.Get("error").Str, "OUTPUT_INVALID", "no JSON value")
	rig.Contains(t, failed.Get("text").Str, "I will not.")
	rig.Expect(t, client.Call(t, "dsh_continue_session", task(about(repaired), model.Say("Prose."))), "status", "completed", "output", nil)
	if turns := h.Page(t).History(t, sessionOf(repaired), "turn/start"); len(turns) != 5 {
		t.Errorf("%d turns, want two runs of two and one of one", len(turns))
	}
}

func TestATurnThatFailedIsNotRepaired(t *testing.T) {
	t.Parallel()
	h := shared(t)
	result := h.MCP(t).Call(t, "dsh_run_prompt", task(withSchema(t, verdictSchema), model.Fail(400, "out of credit")))
	rig.Contains(t, result.Get("error").Str, "out of credit")
	if requests := h.Model.Requests(sessionOf(result)); len(requests) != 1 {
		t.Errorf("the model was called %d times", len(requests))
	}
}

func TestAnUnusableSchemaStartsNothingAndFetchesNothing(t *testing.T) {
	t.Parallel()
	var fetched atomic.Int32
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fetched.Add(1)
		_, _ = w.Write([]byte(verdictSchema))
	}))
	defer remote.Close()
	client := shared(t).MCP(t).Named(remote.URL)
	for schema, reason := range map[string]string{
		`{"$ref":"` + remote.URL + `/a.json"}`:                               "never fetched",
		`{"$id":"` + remote.URL + `/","properties":{"a":{"$ref":"a.json"}}}`: "never fetched",
		`{"type":"bool"}`: "must be one of",
		`{"safe":true}`:   "no schema keyword",
		`{"type":`:        "outputSchema",
		`{"title":"` + strings.Repeat("x", 70_000) + `"}`: "over the limit",
	} {
		rig.Contains(t, client.Refused(t, "dsh_run_prompt", task(withSchema(t, schema))), reason)
	}
	rig.Expect(t, client.Call(t, "dsh_whoami", nil), "ownedSessionCount", 0)

	named := rig.Object{"$schema": remote.URL + "/draft", "$id": remote.URL + "/own", "type": "number"}
	rig.Expect(t, client.Call(t, "dsh_run_prompt", task(withSchema(t, named), model.Say("7"))), "output", 7)
	if fetched.Load() != 0 {
		t.Error("a schema was fetched")
	}
}

func TestAnAnswerHandedInIsCorrectedWithinTheTurn(t *testing.T) {
	t.Parallel()
	h := shared(t)
	handIn := func(answer string) model.Step {
		return model.Call("submit_answer", json.RawMessage(`{"answer":`+answer+`}`))
	}
	result := h.MCP(t).Call(t, "dsh_run_prompt", task(withSchema(t, verdictSchema),
		handIn(`{"safe":"yes"}`), handIn(`{"safe":true,"id":9007199254740993}`), model.Say("Never said.")))
	rig.Expect(t, result, "status", "completed", "output.safe", true)
	rig.Equal(t, result.Get("output.id").Raw, "9007199254740993")
	rig.Contains(t, result.Get("digest.failedToolCalls.0.error").Str, "want boolean")
	rig.Equal(t, len(h.Model.Requests(sessionOf(result))), 2)
}
