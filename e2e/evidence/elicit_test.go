//go:build unix

package evidence_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

const (
	newProtocol = "2026-07-28"
	oldProtocol = "2025-06-18"
)

// person is the Go SDK's client with a user who answers its forms in order.
type person struct {
	session *mcp.ClientSession

	mu    sync.Mutex
	forms []*mcp.ElicitParams
}

type bearer string

func (b bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+string(b))
	// The server would otherwise give this client's name to the rig's, which have the same User-Agent.
	request.Header.Set("User-Agent", "person")
	return http.DefaultTransport.RoundTrip(request)
}

func accept(fields rig.Object) *mcp.ElicitResult {
	return &mcp.ElicitResult{Action: "accept", Content: fields}
}

// overHTTP uses the main token if token is empty.
func overHTTP(t *testing.T, token string) mcp.Transport {
	t.Helper()
	endpoint := shared(t).Endpoint(t)
	return &mcp.StreamableClientTransport{
		Endpoint: endpoint.Get("url").Str, HTTPClient: &http.Client{Transport: bearer(cmp.Or(token, endpoint.Get("token").Str))},
	}
}

// connect calls answer with the number of each form, from 0.
func connect(t *testing.T, protocol string, transport mcp.Transport, answer func(int) *mcp.ElicitResult) *person {
	t.Helper()
	p := &person{}
	client := mcp.NewClient(&mcp.Implementation{Name: "person", Version: "1"}, &mcp.ClientOptions{
		ElicitationHandler: func(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.forms = append(p.forms, request.Params)
			return answer(len(p.forms) - 1), nil
		},
	})
	var err error
	p.session, err = client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: protocol})
	rig.Must(t, err)
	t.Cleanup(func() { _ = p.session.Close() })
	return p
}

func asJSON(t *testing.T, value any) gjson.Result {
	t.Helper()
	encoded, err := json.Marshal(value)
	rig.Must(t, err)
	return gjson.ParseBytes(encoded)
}

func (p *person) call(t *testing.T, tool string, arguments rig.Object) gjson.Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	result, err := p.session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
	rig.Must(t, err)
	if result.IsError {
		t.Fatalf("%s failed: %s", tool, asJSON(t, result.Content))
	}
	return asJSON(t, result.StructuredContent)
}

func (p *person) shown(t *testing.T) gjson.Result {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	return asJSON(t, append([]*mcp.ElicitParams{}, p.forms...))
}

func allowAll(int) *mcp.ElicitResult { return accept(rig.Object{"decision": "allow"}) }

func TestThePersonsAnswersDecide(t *testing.T) {
	t.Parallel()
	dir := rig.TempDir(t)
	answers := []rig.Object{{"decision": "allow"}, {"decision": "deny"}, {"answer1": "blue", "answer2": words("x z"), "answer3": "名字"}}
	p := connect(t, newProtocol, overHTTP(t, ""), func(form int) *mcp.ElicitResult { return accept(answers[form]) })
	options := func(labels string) (all []rig.Object) {
		for _, label := range words(labels) {
			all = append(all, rig.Object{"label": label})
		}
		return all
	}
	result := p.call(t, "dsh_run_prompt", task(rig.Object{"cwd": dir},
		model.Escalate("touch allowed", "to test"), model.Escalate("touch denied", "to test"),
		model.Call("ask_user_question", rig.Object{"questions": []rig.Object{
			{"id": "colour", "question": "Colour?", "options": options("red blue")},
			{"id": "axes", "question": "Axes?", "options": options("x y z"), "multi_select": true},
			{"id": "name", "question": "Name?"},
		}}), model.EchoResult()))
	rig.Expect(t, result, "status", "completed", "text.@fromstr.answers", []rig.Object{
		{"id": "colour", "selected": words("blue")}, {"id": "axes", "selected": words("x z")}, {"id": "name", "selected": []any{}, "custom": "名字"},
	})
	same(t, "what ran", shell(t, dir, "ls"), "allowed\n")
	rig.Contains(t, p.shown(t).Get("0.message").Str, "touch allowed", "to test", "danger-full-access")
	rig.Expect(t, p.shown(t), "#", 3, "0.requestedSchema.properties.decision.default", nil, "2.requestedSchema.properties.answer1.enum", words("red blue"))
	// Each answer came as a repeat of the first call.
	rig.Expect(t, shared(t).MCP(t).Call(t, "dsh_list_sessions", rig.Object{"query": dir}), "sessions.#", 1)
}

func TestAnythingButAnAnswerLeavesTheRequestOpen(t *testing.T) {
	t.Parallel()
	h := shared(t)
	page := h.Page(t)
	for name, answer := range map[string]*mcp.ElicitResult{
		"declined": {Action: "decline"}, "dismissed": {Action: "cancel"}, "accepted unseen": {Action: "accept"},
	} {
		t.Run(name, func(t *testing.T) {
			p := connect(t, newProtocol, overHTTP(t, ""), func(int) *mcp.ElicitResult { return answer })
			run := p.call(t, "dsh_run_prompt", task(rig.Object{"cwd": rig.TempDir(t), "wait": false}, model.Escalate("echo granted", "to test"), model.EchoResult()))
			open := p.call(t, "dsh_wait_session", about(run))
			rig.Expect(t, open, "status", "needsInput", "pending.approvals.0.answerable", true)
			rig.Contains(t, open.Get("note").Str, "still open")
			rig.Expect(t, p.call(t, "dsh_wait_session", about(run)), "status", "needsInput")
			rig.Expect(t, p.shown(t), "#", 1)
			if !page.Decide(t, page.AwaitCard(t, sessionOf(run)), true) {
				t.Error("the page could no longer answer")
			}
			same(t, "the answer", page.AwaitTurn(t, sessionOf(run), 1).Text, "granted\n")
		})
	}
}

func TestAnAnswerThatComesAfterThePagesIsNotUsed(t *testing.T) {
	t.Parallel()
	h, dir := shared(t), rig.TempDir(t)
	page, shownForm, decided := h.Page(t), make(chan struct{}), make(chan struct{})
	p := connect(t, newProtocol, overHTTP(t, ""), func(form int) *mcp.ElicitResult {
		if form > 0 {
			return &mcp.ElicitResult{Action: "decline"}
		}
		close(shownForm)
		<-decided
		return allowAll(form)
	})
	run := p.call(t, "dsh_run_prompt", task(rig.Object{"cwd": dir, "wait": false}, model.Escalate("touch first", "a"), model.Escalate("touch second", "b")))
	card := page.AwaitCard(t, sessionOf(run))
	go func() {
		defer close(decided)
		<-shownForm
		page.Decide(t, card, false)
	}()
	rig.Expect(t, p.call(t, "dsh_wait_session", about(run)), "status", "needsInput", "pending.approvals.0.command", "touch second")
	same(t, "what ran", shell(t, dir, "ls"), "")
	page.Cancel(t, sessionOf(run))
}

func TestFormsAndClientTokensPassThroughTheStdioBridge(t *testing.T) {
	t.Parallel()
	h := shared(t)
	bridge := h.Command(t, "stdio")
	bridge.Env = append(bridge.Env, "DSH_MCP_TOKEN="+newToken(t, h, "bridged", ""))
	p := connect(t, newProtocol, &mcp.CommandTransport{Command: bridge}, allowAll)
	result := p.call(t, "dsh_run_prompt", task(rig.Object{"cwd": rig.TempDir(t)}, model.Escalate("echo granted", "to test"), model.EchoResult()))
	rig.Expect(t, result, "status", "completed", "text", "granted", "owner.id", "bridged")

	// The bridge can read the main token, and must not fall back to it.
	h.MCP(t).At("/mcp/admin").Call(t, "token_revoke", rig.Object{"name": "bridged"})
	_, err := p.session.CallTool(t.Context(), &mcp.CallToolParams{Name: "dsh_whoami"})
	rig.Contains(t, fmt.Sprint(err), "401", "revoked")
}

func notAsked(t *testing.T, p *person) {
	t.Helper()
	result := p.call(t, "dsh_run_prompt", task(rig.Object{"cwd": rig.TempDir(t)}, model.Escalate("true", "to test")))
	rig.Expect(t, result, "status", "needsInput", "pending.approvals.0.command", "true")
	rig.Expect(t, p.shown(t), "#", 0)
	p.call(t, "dsh_archive_session", rig.Object{"sessionId": sessionOf(result), "stopActivity": true})
}

func TestAnOlderClientIsToldInsteadOfAsked(t *testing.T) {
	t.Parallel()
	notAsked(t, connect(t, oldProtocol, overHTTP(t, ""), allowAll))
}

func TestNobodyIsAskedToGrantWhatTheTokenCannot(t *testing.T) {
	t.Parallel()
	notAsked(t, connect(t, newProtocol, overHTTP(t, newToken(t, shared(t), "asked", "workspace-write")), allowAll))
}

func TestNobodyIsAskedWhileAnsweringIsOff(t *testing.T) {
	h := shared(t)
	h.Reconfigure(t, rig.Object{})
	defer h.Reconfigure(t, settings)
	notAsked(t, connect(t, newProtocol, overHTTP(t, ""), allowAll))
}
