package answerschema

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"dsh-mcp/sidecar/internal/fault"
)

const (
	verdict = `{"type":"object","properties":{"safe":{"type":"boolean"}},"required":["safe"],"additionalProperties":false}`
	tree    = `{"type":"object","properties":{"children":{"type":"array","items":{"$ref":"#"}}}}`
	// forking is tried twice at each level of an answer that fails at the bottom.
	forking = `{"type":"array","anyOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"}}]}`
)

func nested(depth int, open, inner, closing string) string {
	return strings.Repeat(open, depth) + inner + strings.Repeat(closing, depth)
}

// doubling has definitions that each apply the next one twice.
func doubling(levels int) string {
	definitions := []string{fmt.Sprintf(`"d%d":{}`, levels)}
	for i := range levels {
		definitions = append(definitions, fmt.Sprintf(`"d%d":{"allOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]}`, i, i+1))
	}
	return `{"$ref":"#/$defs/d0","$defs":{` + strings.Join(definitions, ",") + `}}`
}

var unusable = map[string]struct{ schema, reason string }{
	"malformed":            {`{"type":`, "unexpected end"},
	"a list":               {`[]`, "not a JSON object"},
	"an example":           {`{"safe":true}`, "no schema keyword"},
	"a wrapper":            {`{"name":"verdict","schema":{"type":"object"}}`, "no schema keyword"},
	"a misspelt type":      {`{"properties":{"a":{"type":["null","bool"]}}}`, `"bool" is no type`},
	"required as a flag":   {`{"properties":{"a":{"required":true}}}`, "required"},
	"a lookahead":          {`{"pattern":"^(?=a)"}`, "pattern"},
	"cents":                {`{"multipleOf":0.01}`, "cannot be checked exactly"},
	"a multiple of zero":   {`{"multipleOf":0}`, "multipleOf"},
	"a remote reference":   {`{"items":{"$ref":"https://example.invalid/a.json"}}`, "never fetched"},
	"a file reference":     {`{"$ref":"other.json#/a"}`, "never fetched"},
	"a dangling reference": {`{"type":"object","$ref":"#/type/deeper"}`, "points at nothing"},
	"a loop":               {`{"$defs":{"a":{"not":{"$ref":"#/$defs/b"}},"b":{"$ref":"#/$defs/a"}}}`, "leads back to itself"},
	"a dynamic reference":  {`{"$dynamicRef":"#a"}`, "not supported"},
	"doubling references":  {doubling(40), "too long to check"},
	"great depth":          {nested(5000, `{"items":`, `{}`, `}`), "nested over 100 deep"},
}

func TestAnUnusableSchemaIsRefusedWithItsReason(t *testing.T) {
	for name, c := range unusable {
		if _, err := Compile(json.RawMessage(c.schema)); !fault.Is(err, fault.Invalid) || !strings.Contains(err.Error(), c.reason) {
			t.Errorf("%s: got %v, want %q", name, err, c.reason)
		}
	}
}

func TestTheSizeLimit(t *testing.T) {
	sized := func(size int) json.RawMessage {
		return json.RawMessage(`{"title":"` + strings.Repeat("x", size-len(`{"title":""}`)) + `"}`)
	}
	if _, err := Compile(sized(MaxBytes)); err != nil {
		t.Error(err)
	}
	if _, err := Compile(sized(MaxBytes + 1)); !fault.Is(err, fault.LimitExceeded) {
		t.Errorf("got %v", err)
	}
}

// answers has either the output or a part of the reason for each.
var answers = map[string]struct{ schema, answer, output, reason string }{
	"bare":                 {verdict, " {\"safe\": true}\n", `{"safe": true}`, ""},
	"fenced":               {verdict, "So:\r\n```JSON\r\n{\"safe\":true}\r\n```\r\nOK {then}?", `{"safe":true}`, ""},
	"the last fence":       {verdict, "```\n{\"safe\":true}\n```\nOr rather:\n```json\n{\"safe\":false}\n```\n```sh\nmake\n```", `{"safe":false}`, ""},
	"among words":          {verdict, `See [1]: {"safe":true} [end]`, `{"safe":true}`, ""},
	"a list among words":   {`{"type":"array"}`, `They are [{"a":1}].`, `[{"a":1}]`, ""},
	"a large number":       {`{"type":"integer"}`, "9007199254740993", "9007199254740993", ""},
	"null":                 {`{"type":"null"}`, "null", "null", ""},
	"halves":               {`{"multipleOf":0.5}`, "2.5", "2.5", ""},
	"recursive":            {tree, `{"children":[{"children":[]}]}`, `{"children":[{"children":[]}]}`, ""},
	"a relative id":        {`{"$id":"verdict.json","$schema":"https://json-schema.org/draft/2019-09/schema","type":"boolean"}`, "true", "true", ""},
	"keywords as names":    {`{"properties":{"$ref":{"const":{"$ref":"x"}},"type":{"enum":["a"]}}}`, `{"type":"a"}`, `{"type":"a"}`, ""},
	"prose":                {verdict, "It is safe.", "", "no JSON value"},
	"nothing":              {verdict, "", "", "no JSON value"},
	"broken off":           {verdict, `{"safe":tr`, "", "no JSON value"},
	"a missing field":      {verdict, `{}`, "", "safe"},
	"a wrong type":         {verdict, `{"safe":"yes"}`, "", `want "boolean"`},
	"only a draft fits":    {verdict, "```\n{\"safe\":true}\n```\nNo:\n```\n{\"safe\":1}\n```", "", "does not fit"},
	"wrong deep down":      {tree, `{"children":[{"children":7}]}`, "", `want "array"`},
	"an old tuple":         {`{"items":[{"type":"string"}]}`, "[1]", "", `want "string"`},
	"old definitions":      {`{"$schema":"http://json-schema.org/draft-04/schema","$ref":"#/definitions/a~1b","definitions":{"a/b":{"minimum":2}}}`, "1", "", "minimum"},
	"exponential to check": {forking, nested(60, "[", "1", "]"), "", "too long to check"},
	"too deep to check":    {`{"items":{"$ref":"#"}}`, nested(9000, "[", "", "]"), "", "nested over 100 deep"},
}

func TestExtract(t *testing.T) {
	for name, c := range answers {
		schema, err := Compile(json.RawMessage(c.schema))
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		output, err := schema.Extract(c.answer)
		if string(output) != c.output || (err == nil) != (c.reason == "") || !strings.Contains(fmt.Sprint(err), c.reason) {
			t.Errorf("%s: got %s and %v, want %s and %q", name, output, err, c.output, c.reason)
		}
	}
}

func FuzzExtract(f *testing.F) {
	for _, c := range answers {
		f.Add(c.schema, c.answer)
	}
	for _, c := range unusable {
		f.Add(c.schema, "{}")
	}
	f.Fuzz(func(t *testing.T, document, answer string) {
		schema, err := Compile(json.RawMessage(document))
		if err != nil {
			if !fault.Is(err, fault.Invalid) && !fault.Is(err, fault.LimitExceeded) {
				t.Fatalf("an error without a code: %v", err)
			}
			return
		}
		output, err := schema.Extract(answer)
		if err != nil {
			return
		}
		if !json.Valid(output) || !strings.Contains(answer, string(output)) {
			t.Fatalf("the output %q is not JSON from the answer", output)
		}
		if again, err := schema.Extract(string(output)); err != nil || string(again) != string(output) {
			t.Fatalf("the output %q gives %q and %v", output, again, err)
		}
	})
}
