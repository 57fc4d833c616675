// Package answerschema holds a model's answer to a caller's JSON Schema.
package answerschema

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/fault"
)

// MaxBytes is the size past which a schema is refused.
const MaxBytes = 64 << 10

const maxReasonChars = 1000

// Schema is a checked schema.
type Schema struct {
	text     string
	tree     any
	resolved *jsonschema.Resolved
}

// Compile checks a schema. It never fetches anything.
func Compile(document json.RawMessage) (*Schema, error) {
	if len(document) > MaxBytes {
		return nil, fault.New(fault.LimitExceeded, "outputSchema has %d bytes, over the limit of %d; make it smaller",
			len(document), MaxBytes)
	}
	schema, err := compile(document)
	if err != nil {
		return nil, fault.New(fault.Invalid, "outputSchema is not a usable JSON Schema: %s", textcut.Ellipsis(err.Error(), maxReasonChars))
	}
	return schema, nil
}

func compile(document json.RawMessage) (*Schema, error) {
	var tree any
	var compact bytes.Buffer
	if err := cmp.Or(json.Unmarshal(document, &tree), json.Compact(&compact, document)); err != nil {
		return nil, err
	}
	root, isObject := tree.(map[string]any)
	if !isObject {
		return nil, errors.New("it is not a JSON object")
	}
	walk := &walker{root: root}
	if err := walk.check(root, 0); err != nil {
		return nil, err
	}
	var parsed jsonschema.Schema
	if err := json.Unmarshal(document, &parsed); err != nil {
		return nil, err
	}
	// An example of the answer, or a wrapper around a schema, would let every answer pass.
	if len(root) > 0 && len(parsed.Extra) == len(root) {
		return nil, errors.New(`it has no schema keyword; give one such as {"type":"object","properties":{...},"required":[...]}`)
	}
	// The validator knows two drafts, each by one exact spelling, and only absolute ids; people write many.
	draft7 := walk.draft7 || strings.Contains(parsed.Schema, "draft-0")
	if parsed.Schema, parsed.ID = "", ""; draft7 {
		parsed.Schema = "http://json-schema.org/draft-07/schema#"
	}
	resolved, err := parsed.Resolve(nil)
	return &Schema{text: compact.String(), tree: root, resolved: resolved}, err
}

// Instruction is the paragraph that asks the model for such an answer.
func (s *Schema) Instruction() string {
	return "\n\nWhen you are done, reply with one JSON value and nothing else. It must fit this JSON Schema:\n" + s.text
}

// Repair is the prompt that asks again after an answer was wrong.
func (s *Schema) Repair(wrong error) string {
	return fmt.Sprintf("Your last reply cannot be used: %v. Do no more work.%s", wrong, s.Instruction())
}

var fenced = regexp.MustCompile("(?ms)^[ \t]*```[a-zA-Z]*[ \t]*\r?\n(.*?)^[ \t]*```")

// Extract returns the JSON value in an answer, if it fits. The value is the whole answer or else,
// since models like to add words, its last fenced block of JSON or its outermost brackets.
func (s *Schema) Extract(answer string) (json.RawMessage, error) {
	candidates := []string{answer}
	for _, block := range slices.Backward(fenced.FindAllStringSubmatch(answer, -1)) {
		candidates = append(candidates, block[1])
	}
	// The words around an object may have brackets of their own.
	for _, pair := range [][2]string{{"{[", "}]"}, {"{", "}"}} {
		if start, end := strings.IndexAny(answer, pair[0]), strings.LastIndexAny(answer, pair[1]); 0 <= start && start < end {
			candidates = append(candidates, answer[start:end+1])
		}
	}
	for _, candidate := range candidates {
		var value any
		if json.Unmarshal([]byte(candidate), &value) != nil {
			continue
		}
		if err := (&walker{root: s.tree}).weigh(s.tree, value, 0); err != nil {
			return nil, err
		}
		if err := s.resolved.Validate(value); err != nil {
			return nil, fmt.Errorf("it does not fit the schema (%s)", textcut.Ellipsis(err.Error(), maxReasonChars))
		}
		return json.RawMessage(strings.TrimSpace(candidate)), nil
	}
	return nil, errors.New("it holds no JSON value")
}
