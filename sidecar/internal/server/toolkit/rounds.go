package toolkit

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxRounds stays under the ten at which clients fail a call, and lose its ids with it.
const maxRounds = 8

// AskError, returned as a handler's error, has the client show forms to its user and then repeat the
// call with [Call.Answers] under the same keys. Return it only if [Call.CanAsk].
type AskError struct {
	State string
	Forms map[string]Form
}

func (*AskError) Error() string {
	return "the call needs its user's answer, and this client cannot ask"
}

// Form is one question. Its fields are strings, enums, integers, booleans or lists of an enum.
type Form struct {
	Message string
	Fields  []Param
}

// Answer is how a [Form] came back. Clients decline or accept forms unseen, so only a value in
// Fields is a decision; Fields is nil unless the form was accepted.
type Answer struct {
	Fields map[string]any
}

// round is what travels with an input request, signed, and comes back with the repeated call.
type round struct {
	// Count is how many times the call has asked for input.
	Count int    `json:"count"`
	Root  string `json:"root,omitempty"`
	State string `json:"state,omitempty"`
}

var errForeignState = rpcError(jsonrpc.CodeInvalidParams,
	"requestState is not from this server's reply to this call, or the token has changed since; nothing was done")

// lastRound reads what a repeated call brings back. A first call has the zero round.
func (s *Set) lastRound(request *mcp.CallToolRequest, call *Call) (last round, err error) {
	if state := request.Params.RequestState; state != "" {
		payload, signature, _ := strings.Cut(state, ".")
		data, err := base64.RawURLEncoding.DecodeString(payload)
		if err != nil || !hmac.Equal([]byte(signature), []byte(s.sign(request.Params.Name, call, payload))) || json.Unmarshal(data, &last) != nil {
			return last, errForeignState
		}
		call.State, call.Answers = last.State, answersIn(request.Params.InputResponses)
		if listed, ok := request.Params.InputResponses[rootsKey].(*mcp.ListRootsResult); ok {
			last.Root = firstRoot(listed)
		}
	}
	call.CanAsk = showsForms(request.ClientCapabilities()) && last.Count < maxRounds
	return last, nil
}

func (s *Set) nextRound(tool *Tool, call *Call, last round, requests mcp.InputRequestMap) *mcp.CallToolResult {
	last.Count++
	payload := base64.RawURLEncoding.EncodeToString(mustEncode(last))
	return &mcp.CallToolResult{InputRequests: requests, RequestState: payload + "." + s.sign(tool.Name, call, payload)}
}

// sign ties a state to its tool and its caller.
func (s *Set) sign(tool string, call *Call, payload string) string {
	mac := hmac.New(sha256.New, []byte(s.Secret))
	mac.Write(mustEncode([]string{"requestState", tool, call.Caller.ID, payload}))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func showsForms(capabilities *mcp.ClientCapabilities) bool {
	// A capability that names no mode means forms.
	return capabilities != nil && capabilities.Elicitation != nil && (capabilities.Elicitation.Form != nil || capabilities.Elicitation.URL == nil)
}

func requestsFor(forms map[string]Form) mcp.InputRequestMap {
	requests := mcp.InputRequestMap{}
	for key, form := range forms {
		requests[key] = &mcp.ElicitParams{Mode: "form", Message: form.Message, RequestedSchema: openSchema(form.Fields)}
	}
	return requests
}

func answersIn(responses mcp.InputResponseMap) map[string]Answer {
	answers := map[string]Answer{}
	for key, response := range responses {
		if elicited, ok := response.(*mcp.ElicitResult); ok && elicited.Action == "accept" {
			answers[key] = Answer{Fields: elicited.Content}
		} else if ok {
			answers[key] = Answer{}
		}
	}
	return answers
}
