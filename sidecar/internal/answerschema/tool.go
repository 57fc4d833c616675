package answerschema

import (
	"encoding/json"
	"errors"
	"fmt"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// Tool is the tool by which a session's agent hands in its answer, and learns of a mistake while
// its turn lasts. It names only the answer's type: a model's provider may refuse the whole schema.
func (s *Schema) Tool(sessionID string) cordis.ToolOffer {
	answer := map[string]any{"description": "The JSON value itself, fitting the schema in your task."}
	if types := s.compiled.Types; types != nil && len(types.ToStrings()) == 1 {
		answer["type"] = types.ToStrings()[0]
	}
	parameters, _ := json.Marshal(map[string]any{ // These are plain maps.
		"type": "object", "properties": map[string]any{fold.HandInArgument: answer}, "required": []string{fold.HandInArgument},
	})
	return cordis.ToolOffer{
		SessionID: sessionID, Name: fold.HandInTool, Parameters: parameters,
		Description: "Hand in your final answer, once all the work is done. It is checked, and a right one ends your turn.",
	}
}

// HandIn serves a call of [Schema.Tool].
func (s *Schema) HandIn(arguments json.RawMessage) cordis.ToolReply {
	var given map[string]json.RawMessage
	err := json.Unmarshal(arguments, &given)
	if answer := given[fold.HandInArgument]; err == nil && answer != nil {
		_, err = s.Extract(string(answer))
	} else {
		err = errors.New("the argument " + fold.HandInArgument + " is missing")
	}
	if err != nil {
		return cordis.ToolReply{Text: fmt.Sprintf("This answer cannot be used: %v. Correct it and call again.", err), IsError: true}
	}
	return cordis.ToolReply{Text: "Accepted.", EndTurn: true}
}
