// Package answerschema holds a model's answer to a caller's JSON Schema.
package answerschema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// MaxBytes is the size past which a schema is refused.
const MaxBytes = 64 << 10

// address is the base for a schema's own references. Nothing is loaded from it.
const address = "https://answer.invalid/"

const keywords = `$anchor $comment $defs $dynamicRef $id $ref $schema additionalItems additionalProperties allOf anyOf const contains
	default definitions dependencies dependentRequired dependentSchemas description enum examples exclusiveMaximum
	exclusiveMinimum format if items maxItems maxLength maxProperties maximum minItems minLength minProperties minimum
	multipleOf not oneOf pattern patternProperties prefixItems properties propertyNames required title type
	unevaluatedItems unevaluatedProperties uniqueItems`

// Schema is a checked schema. It is safe for concurrent use.
type Schema struct {
	text     string
	compiled *jsonschema.Schema
	budget   *budget
}

// Compile checks a schema. It never fetches anything.
func Compile(document json.RawMessage) (*Schema, error) {
	if len(document) > MaxBytes {
		return nil, fault.New(fault.LimitExceeded, "outputSchema has %d bytes, over the limit of %d; make it smaller",
			len(document), MaxBytes)
	}
	schema, err := compile(document)
	if err != nil {
		return nil, fault.New(fault.Invalid, "outputSchema is not a usable JSON Schema: %s", explain(err))
	}
	return schema, nil
}

func compile(document json.RawMessage) (*Schema, error) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, document); err != nil {
		return nil, err
	}
	tree, err := decode(compact.String())
	if err != nil {
		return nil, err
	}
	root, isObject := tree.(map[string]any)
	if !isObject {
		return nil, errors.New("it is not a JSON object")
	}
	if countSchemas(root) > maxSchemas {
		return nil, fmt.Errorf("it has over %d parts; make it smaller", maxSchemas)
	}
	// An example of the answer, or a wrapper around a schema, would let every answer pass.
	if len(root) > 0 && !slices.ContainsFunc(strings.Fields(keywords), func(keyword string) bool { _, has := root[keyword]; return has }) {
		return nil, errors.New(`it has no schema keyword; give one such as {"type":"object","properties":{...},"required":[...]}`)
	}
	drafts := draftsFor(root["$schema"], compact.String())
	// People write these two in many ways that the validator would refuse or try to load.
	delete(root, "$schema")
	if id, _ := root["$id"].(string); strings.Contains(id, "#") {
		delete(root, "$id")
	}
	schema := &Schema{text: compact.String(), budget: &budget{}}
	for _, draft := range drafts {
		schema.compiled, err = compileAs(draft, root, schema.budget)
		if _, otherDraft := errors.AsType[*jsonschema.SchemaValidationError](err); !otherDraft {
			break
		}
	}
	return schema, err
}

// draftsFor lists the drafts to try in turn. Generators mix them: a tuple written as a list under
// "items" often comes with no $schema, and "const" with that of draft 4, which would ignore it.
func draftsFor(declared any, text string) []*jsonschema.Draft {
	switch name, _ := declared.(string); {
	case strings.Contains(name, "draft-04"):
		return []*jsonschema.Draft{jsonschema.Draft7, jsonschema.Draft4}
	case strings.Contains(name, "draft-0"):
		return []*jsonschema.Draft{jsonschema.Draft7}
	case strings.Contains(text, `"prefixItems"`):
		return []*jsonschema.Draft{jsonschema.Draft2020}
	default:
		return []*jsonschema.Draft{jsonschema.Draft2020, jsonschema.Draft2019}
	}
}

func compileAs(draft *jsonschema.Draft, root map[string]any, limit *budget) (*jsonschema.Schema, error) {
	with := func(vocabulary *jsonschema.Vocabulary) (*jsonschema.Schema, error) {
		compiler := jsonschema.NewCompiler()
		compiler.DefaultDraft(draft)
		// The default loader reads files. This one knows no scheme.
		compiler.UseLoader(jsonschema.SchemeURLLoader{})
		compiler.UseRegexpEngine(limit.compilePattern)
		if vocabulary != nil {
			compiler.AssertVocabs()
			compiler.RegisterVocabulary(vocabulary)
		}
		if err := compiler.AddResource(address, root); err != nil {
			return nil, err
		}
		return compiler.Compile(address)
	}
	if _, err := with(nil); err != nil {
		return nil, err
	}
	// A vocabulary is the one way to be shown each subschema. It takes a second pass, because with
	// one the validator overlooks mistakes in them.
	var parts []*jsonschema.Schema
	compiled, err := with(&jsonschema.Vocabulary{
		URL: address + "parts",
		Compile: func(ctx *jsonschema.CompilerContext, _ map[string]any) (jsonschema.SchemaExt, error) {
			parts = append(parts, ctx.Enqueue(nil))
			return nil, nil
		},
	})
	if err != nil {
		return nil, err
	}
	limit.meter(parts)
	return compiled, checkReferences(parts)
}

// Instruction is the paragraph that asks the model for such an answer.
func (s *Schema) Instruction() string {
	return "\n\nWhen you are done, give one JSON value to the tool " + fold.HandInTool + " or, if you lack that tool, reply with " +
		"the value and nothing else. It must fit this JSON Schema:\n" + s.text
}

// Repair is the prompt that asks again after an answer was wrong.
func (s *Schema) Repair(wrong error) string {
	return fmt.Sprintf("Your last reply cannot be used: %v. Do no more work.%s", wrong, s.Instruction())
}

// Extract returns the last JSON value in an answer that fits. Models like to add words, drafts and
// snippets. A draft is not taken if a later attempt replaced it, even a wrong one.
func (s *Schema) Extract(answer string) (json.RawMessage, error) {
	defer s.budget.open(len(answer))()
	var later attempts
	wrong, longest := errors.New("it holds no JSON value"), 0
	for _, found := range slices.Backward(findValues(answer)) {
		err := found.broken
		if err == nil {
			err = s.check(found.text)
		}
		switch {
		case s.budget.spent != nil:
			return nil, s.budget.spent
		case err == nil && later.replace(found):
			return nil, wrong
		case err == nil:
			return json.RawMessage(found.text), nil
		case len(found.text) > longest:
			wrong, longest = err, len(found.text)
		}
		later.add(found)
	}
	return nil, wrong
}

func (s *Schema) check(text string) error {
	value, err := decode(text)
	if err != nil {
		return err
	}
	if err := s.compiled.Validate(value); err != nil {
		return fmt.Errorf("it does not fit the schema (%s)", explain(err))
	}
	return nil
}
