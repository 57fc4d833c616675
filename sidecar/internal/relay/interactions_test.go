package relay

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/tidwall/gjson"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

// caller returns what calls Relay's tools as a principal, with the bench's folder allowed.
func caller(b *enginetest.Bench, principal string) func(tool string, arguments object) gjson.Result {
	b.Config.Relay.AllowedWorkspaceRoots = []string{b.Cwd}
	set := Open(b.T.Context(), Options{Engine: b.Engine, Config: &b.Config, Feed: NewFeed(), Logger: hclog.NewNullLogger()})
	return func(tool string, arguments object) gjson.Result {
		body, err := json.Marshal(object{"id": 1, "method": "tools/call", "params": object{"name": tool, "arguments": arguments}})
		b.Must(err)
		message, _ := toolkit.ParseMessage(body)
		recorder := httptest.NewRecorder()
		set.Serve(recorder, httptest.NewRequest(http.MethodPost, "/", nil), message, access.Named(principal, "", ""))
		return gjson.Get(recorder.Body.String(), "result.[structuredContent,content.0.text].0")
	}
}

func TestOnlyAFittingResponseFromTheRunsPrincipalSettlesARequest(t *testing.T) {
	enginetest.Test(t, `{"answerUserRequests":true}`, func(b *enginetest.Bench) {
		call := caller(b, "codex:user")
		task := model.Script(model.Escalate("touch made", "to test"), model.Ask("Colour?", "red", "blue"), model.Ask("More?", "no"), model.Say("done"))
		runID := call("start_run", object{"workspace": b.Cwd, "task": task}).Get("runId").Str
		next := func() string {
			return call("wait_run", object{"runId": runID}).Get("pendingInteractions.0.requestId").Str
		}
		request := next()
		with := func(response object) object {
			return object{"runId": runID, "requestId": request, "response": response}
		}
		grant := object{"kind": "approval", "decision": "allowed-once", "explanation": "asked for", "authorizationBasis": "within-authorized-task"}
		enginetest.Equal(b, caller(b, "other")("respond_to_run_interaction", with(grant)).Get("code").Str, "INTERACTION_OWNER_MISMATCH")
		for _, c := range []struct {
			response object
			want     string
		}{
			{object{"kind": "approval", "decision": "allowed-once", "explanation": "asked for"}, "AUTHORIZATION_REQUIRED"},
			{object{"kind": "approval", "decision": "rejected"}, "AUTHORIZATION_REQUIRED"},
			{object{"kind": "approval", "explanation": "asked for"}, "needs a decision"},
			{object{"kind": "question"}, "INTERACTION_KIND_MISMATCH"},
			{object{"kind": "approval", "decision": "rejected", "explanation": "no"}, `"accepted":true`},
			{grant, "INTERACTION_NOT_PENDING"},
		} {
			b.Contains(call("respond_to_run_interaction", with(c.response)).Raw, c.want)
		}
		for _, response := range []object{{"kind": "question", "answer": object{"answers": []object{{"id": "q1", "selected": "blue"}}}}, {"kind": "cancel"}} {
			request = next()
			b.Contains(call("respond_to_run_interaction", with(response)).Raw, `"accepted":true`)
		}
		enginetest.Equal(b, call("wait_run", object{"runId": runID}).Get("[status,hostPollContract.nextTool]").Raw, `["succeeded","consume_assistantText"]`)
		enginetest.Equal(b, b.Exists("made"), false)
	})
}

func TestThePollContractOfEachStatus(t *testing.T) {
	for status, want := range map[string]pollContract{
		running:        {1, true, false, true, true, "wait_run", false},
		needsAttention: {1, true, false, false, true, "get_run_summary", false},
		"incomplete":   {1, true, true, false, false, "consume_assistantText", true},
		"cancelled":    {1, true, true, false, false, "inspect_error", false},
	} {
		if got := *pollContractOf(status, false); got != want {
			t.Errorf("%s: %+v", status, got)
		}
	}
}

func TestAFocusStaysInTheWorkspace(t *testing.T) {
	enginetest.Test(t, "", func(b *enginetest.Bench) {
		call, outside := caller(b, "codex:user"), b.TempDir()
		b.Must(os.Symlink(outside, filepath.Join(b.Cwd, "link")))
		for _, path := range []string{"..", outside, "link/absent", "a/../../b"} {
			refusal := call("start_review", object{"workspace": b.Cwd, "task": "Review.", "contextReadScope": []string{".", path}})
			b.Contains(refusal.Get("message").Str, "contextReadScope has "+strconv.Quote(path), "outside the workspace")
		}
		enginetest.Equal(b, len(b.Harness.Turns("")), 0)
	})
}

func TestAReplyInheritsTheFocusThatItLeavesOut(t *testing.T) {
	enginetest.Test(t, "", func(b *enginetest.Bench) {
		call := caller(b, "codex:user")
		first := call("start_review", object{"workspace": b.Cwd, "task": "Review.", "reviewTargets": "a.go", "contextReadScope": "lib"})
		call("wait_run", object{"runId": first.Get("runId").Str})
		b.Restart()
		call = caller(b, "codex:user")
		reply := call("reply_run", object{"runId": first.Get("runId").Str, "task": "Again.", "reviewTargets": "b.go"})
		enginetest.Equal(b, call("wait_run", object{"runId": reply.Get("runId").Str}).Get("task").Str, "Again.")
		b.Contains(b.Harness.Turns(first.Get("sessionId").Str)[1].Prompts[0],
			"Assess these paths:\n- \"b.go\"\nFor context, search and read only these paths:\n- \"lib\"")
	})
}
