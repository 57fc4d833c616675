// Package answerschema holds a model's answer to a caller's JSON Schema.
package answerschema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/textcut"
)

// MaxBytes is the size past which a schema is refused.
const MaxBytes = 64 << 10

const maxReasonChars = 1000

// Schema is a checked schema.
type Schema struct {
	text     string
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
		return nil, fault.New(fault.Invalid, "outputSchema is not a usable JSON Schema: %v", err)
	}
	return schema, nil
}

func compile(document json.RawMessage) (*Schema, error) {
	var tree any
	var parsed jsonschema.Schema
	var compact bytes.Buffer
	if err := errors.Join(json.Unmarshal(document, &tree), json.Unmarshal(document, &parsed), json.Compact(&compact, document)); err != nil {
		return nil, err
	}
	if err := checkReferences(tree); err != nil {
		return nil, err
	}
	// The validator knows two drafts, each by one exact spelling; people write many.
	if strings.Contains(parsed.Schema, "draft-0") {
		parsed.Schema = "http://json-schema.org/draft-07/schema#"
	} else {
		parsed.Schema = ""
	}
	resolved, err := parsed.Resolve(nil)
	return &Schema{text: compact.String(), resolved: resolved}, err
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
	if start, end := strings.IndexAny(answer, "{["), strings.LastIndexAny(answer, "}]"); 0 <= start && start < end {
		candidates = append(candidates, answer[start:end+1])
	}
	for _, candidate := range candidates {
		var value any
		if json.Unmarshal([]byte(candidate), &value) != nil {
			continue
		}
		if err := s.resolved.Validate(value); err != nil {
			return nil, fmt.Errorf("it does not fit the schema (%s)", textcut.Ellipsis(err.Error(), maxReasonChars))
		}
		return json.RawMessage(strings.TrimSpace(candidate)), nil
	}
	return nil, errors.New("it holds no JSON value")
}
