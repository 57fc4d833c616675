package answerschema

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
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
	"malformed":               {`{"type":`, "unexpected end"},
	"a list":                  {`[]`, "not a JSON object"},
	"an example":              {`{"safe":true}`, "no schema keyword"},
	"a wrapper":               {`{"name":"verdict","schema":{"type":"object"}}`, "no schema keyword"},
	"a misspelt type":         {`{"properties":{"a":{"type":["null","bool"]}}}`, "'/properties/a/type/1': value must be one of 'array', 'boolean'"},
	"the same in a tuple":     {`{"items":[{"properties":{"a":{"type":"bool"}}}]}`, "/items/0/properties/a/type"},
	"the same in a new tuple": {`{"prefixItems":[{"type":"bool"}]}`, "/prefixItems/0/type"},
	"required as a flag":      {`{"properties":{"a":{"required":true}}}`, "required"},
	"a broken pattern":        {`{"pattern":"(a"}`, "missing closing )"},
	"a multiple of zero":      {`{"multipleOf":0}`, "multipleOf"},
	"a huge bound":            {`{"maximum":1e999999999}`, "over 400 digits"},
	"a remote reference":      {`{"items":{"$ref":"https://example.invalid/a.json"}}`, "never fetched"},
	"a relative reference":    {`{"$ref":"other.json#/a"}`, `never fetched; put "other.json"`},
	"a nested dialect":        {`{"items":{"$id":"a","$schema":"https://example.invalid/draft"}}`, "never fetched"},
	"a dangling reference":    {`{"type":"object","$ref":"#/$defs/absent"}`, `"#/$defs/absent" not found`},
	"a loop":                  {`{"items":{"$ref":"#/$defs/a"},"$defs":{"a":{"not":{"$ref":"#/$defs/b"}},"b":{"$ref":"#/$defs/a"}}}`, "leads back to itself"},
	"doubling references":     {doubling(40), "too long to check"},
	"very many parts":         {`{"allOf":[` + strings.Repeat("{},", 20_000) + `{}]}`, "over 5000 parts"},
	"great depth":             {nested(5000, `{"items":`, `{}`, `}`), "nested over 100 deep"},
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
	"bare":                         {verdict, " {\"safe\": true}\n", `{"safe": true}`, ""},
	"fenced":                       {verdict, "So:\r\n```JSON\r\n{\"safe\":true}\r\n```\r\nOK {then}?", `{"safe":true}`, ""},
	"the last fence":               {verdict, "```\n{\"safe\":true}\n```\nOr rather:\n```json\n{\"safe\":false}\n```\n```sh\nmake\n```", `{"safe":false}`, ""},
	"among words":                  {verdict, `See [1]: {"safe":true} [end]`, `{"safe":true}`, ""},
	"a list among words":           {`{"type":"array"}`, `They are [{"a":1}].`, `[{"a":1}]`, ""},
	"a large number":               {`{"type":"integer"}`, "9007199254740993", "9007199254740993", ""},
	"null":                         {`{"type":"null"}`, "null", "null", ""},
	"halves":                       {`{"multipleOf":0.5}`, "2.5", "2.5", ""},
	"recursive":                    {tree, `{"children":[{"children":[]}]}`, `{"children":[{"children":[]}]}`, ""},
	"a relative id":                {`{"$id":"verdict.json","$schema":"https://json-schema.org/draft/2019-09/schema","type":"boolean"}`, "true", "true", ""},
	"keywords as names":            {`{"properties":{"$ref":{"const":{"$ref":"x"}},"type":{"enum":["a"]}}}`, `{"type":"a"}`, `{"type":"a"}`, ""},
	"a final answer after a fence": {verdict, "```json\n{\"safe\": false}\n```\nFinal answer: {\"safe\": true}", `{"safe": true}`, ""},
	"after a path with braces":     {verdict, `I fixed /users/{id}. {"safe": true}`, `{"safe": true}`, ""},
	"after an open bracket":        {verdict, `In [0, 1) it holds: {"safe": true}`, `{"safe": true}`, ""},
	"after a broken draft":         {verdict, "{\"safe\": maybe\nNo: {\"safe\":true}", `{"safe":true}`, ""},
	"before a snippet":             {verdict, "{\"safe\":true}\nSet this:\n```\n{\"debug\":1}\n```", `{"safe":true}`, ""},
	"in Chinese":                   {verdict, `答案是{"safe":true}。`, `{"safe":true}`, ""},
	"after a BOM":                  {verdict, "\ufeff{\"safe\":true}", `{"safe":true}`, ""},
	"before a footnote":            {`{"type":"array"}`, "They are [2,3] (see [1]).\n- [ ] check args[0]", `[2,3]`, ""},
	"before Go code":               {tree, "{\"children\":[]}\nI used interface{}.", `{"children":[]}`, ""},
	"an empty final list":          {`{"type":"array"}`, "First I had [2,3].\n**Final answer:** `[]`", `[]`, ""},
	"only an empty list":           {`{"type":"array"}`, "The list is: []", `[]`, ""},
	"a final scalar":               {`{"type":"boolean"}`, "```\nfalse\n```\n**Final answer:** true.", `true`, ""},
	"a final decimal":              {`{"type":"number"}`, "Files read: 12\n1.\nAnswer: 2.50.\n", `2.50`, ""},
	"a string with brackets":       {`{"type":"string"}`, "So:\r\n\"a [1,2] b\"\r\n", `"a [1,2] b"`, ""},
	"cents":                        {`{"multipleOf":0.01}`, "19.99", "19.99", ""},
	"a lookahead":                  {`{"pattern":"^(?!x)"}`, `"y"`, `"y"`, ""},
	"a Unicode escape":             {`{"pattern":"^[\\u4e00-\\u9fa5]+$"}`, `"汉字"`, `"汉字"`, ""},
	"one dot for an emoji":         {`{"pattern":"^.$"}`, `"😀"`, `"😀"`, ""},
	"a pattern as Go writes it":    {`{"pattern":"(?i)^[[:alpha:]]\\pL\\z"}`, `"Aé"`, `"Aé"`, ""},
	"needless escapes":             {`{"pattern":"^(?!-)[\\w-.]+\\@\\_$"}`, `"a-.@_"`, `"a-.@_"`, ""},
	"a long match":                 {`{"pattern":"^(?:[a-z]{4}|=)*$"}`, `"` + strings.Repeat("abcd", 50_000) + `"`, `"` + strings.Repeat("abcd", 50_000) + `"`, ""},
	"a format is a hint":           {`{"$schema":"http://json-schema.org/draft-07/schema#","format":"email"}`, `"me"`, `"me"`, ""},
	"a reference by id":            {`{"$id":"Node","type":"array","items":{"$ref":"Node"}}`, "[[]]", "[[]]", ""},
	"prose":                        {verdict, "It is safe.", "", "no JSON value"},
	"only a check box":             {`{"type":"array"}`, "I found:\n- [ ] a leak", "", "no JSON value"},
	"only a footnote":              {`{"type":"array"}`, "It leaks, see [1].", "", "no JSON value"},
	"only code":                    {`{"type":["array","object"]}`, "It takes a []string for an interface{}.", "", "no JSON value"},
	"nothing":                      {verdict, "", "", "no JSON value"},
	"broken off":                   {verdict, `{"safe":tr`, "", "its JSON is broken"},
	"a missing field":              {verdict, `{}`, "", "safe"},
	"a wrong type":                 {verdict, `{"safe":"yes"} [1, 2]`, "", "at '/safe': got string, want boolean"},
	"only a draft fits":            {verdict, "```\n{\"safe\":true}\n```\nNo:\n```\n{\"safe\":1}\n```", "", "does not fit"},
	"only a draft is whole":        {verdict, `{"safe":true} Or rather {"safe":fal`, "", "its JSON is broken"},
	"only a draft list fits":       {`{"type":"array","maxItems":2}`, "[1,2]\nNo: [1,2,3]", "", "maxItems"},
	"only a member fits":           {verdict, `{"result":{"safe":true}}`, "", "does not fit"},
	"a member of a broken value":   {tree, `{"children":[oops, {"children":[]}]}`, "", "its JSON is broken"},
	"wrong deep down":              {tree, `{"children":[{"children":7}]}`, "", "at '/children/0/children': got number, want array"},
	"no alternative":               {`{"anyOf":[{"type":"null"},{"type":"string"}]}`, "1", "", "want null, or else got number, want string"},
	"a tenth of a cent":            {`{"multipleOf":0.01}`, "19.991", "", "multipleOf"},
	"past what a float holds":      {`{"maximum":9007199254740992}`, "9007199254740993", "", "maximum"},
	"a huge number":                {`{"minimum":0}`, "1e-999999999", "", "over 400 digits"},
	"against a lookahead":          {`{"pattern":"^(?!x)"}`, `"x"`, "", "does not match"},
	"a newline before the end":     {`{"pattern":"^a$"}`, `"a\n"`, "", "does not match"},
	"a digit of another script":    {`{"pattern":"^\\d$"}`, `"٣"`, "", "does not match"},
	"an old tuple":                 {`{"items":[{"type":"string"}]}`, "[1]", "", "want string"},
	"old definitions":              {`{"$schema":"http://json-schema.org/draft-04/schema","$ref":"#/definitions/a~1b","definitions":{"a/b":{"const":2}}}`, "1", "", "must be 2"},
	"exponential to check":         {forking, nested(60, "[", "1", "]"), "", "too long to check"},
	"exponential under not":        {`{"not":{"$ref":"#/$defs/a"},"$defs":{"a":{"type":"array","$ref":"#/$defs/b","items":{"$ref":"#/$defs/a"}},"b":{"items":{"$ref":"#/$defs/a"}}}}`, nested(60, "[", "1", "]"), "", "too long to check"},
	"too deep to check":            {`{"items":{"$ref":"#"}}`, nested(9000, "[", "", "]"), "", "nested over 100 deep"},
}

func mustCompile(t *testing.T, document string) *Schema {
	t.Helper()
	schema, err := Compile(json.RawMessage(document))
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func TestAPatternThatBacktracksIsStoppedAndNeverPasses(t *testing.T) {
	t.Parallel()
	schema := mustCompile(t, `{"items":{"not":{"pattern":"^(a|aa|a?a)+\\1$"}}}`)
	slow := `"` + strings.Repeat("a", 80) + `!"`
	if _, err := schema.Extract("[" + strings.Repeat(slow+",", 1000) + slow + "]"); !strings.Contains(fmt.Sprint(err), "too long to check against the pattern") {
		t.Errorf("got %v", err)
	}
	if _, err := schema.Extract(`["b"]`); err != nil {
		t.Errorf("the next answer: %v", err)
	}
}

func TestAFileIsNeverRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "other.json")
	if err := os.WriteFile(path, []byte(verdict), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Compile(json.RawMessage(`{"$ref":"file://` + filepath.ToSlash(path) + `"}`)); !strings.Contains(fmt.Sprint(err), "never fetched") {
		t.Errorf("got %v", err)
	}
}

// A scan that began again at each bracket would not end on these.
func TestLongRepliesAreReadOnce(t *testing.T) {
	t.Parallel()
	schema := mustCompile(t, verdict)
	for _, junk := range []string{"{", `{"a":x`, `["a",x `, "[1] "} {
		if output, err := schema.Extract(strings.Repeat(junk, 50_000) + "x\n{\"safe\":true}"); string(output) != `{"safe":true}` {
			t.Errorf("after %q: got %s and %v", junk, output, err)
		}
	}
}

// The files are one model as Pydantic 2.13 and Zod 4.6 write it.
func TestGeneratedSchemas(t *testing.T) {
	const right = `{"id":"3f2b8c1e-9d4a-4b7e-8a11-0c5d6e7f8a9b","at":"2024-02-29T10:00:00Z","price":"19.99","share":0.07,"name":"汉字",
		"level":"low","span":[1,"a"],"tags":["a"],"counts":{"a":1},"link":null,"finding":{"kind":"idea","more":[{"kind":"idea"}]},
		"mail":"a.b@example.com","took":"PT5M","mood":"😀","data":"aGk="}`
	mistakes := []struct{ right, wrong, place string }{
		{`"19.99"`, `"-"`, "/price"},
		{`0.07`, `0.075`, "/share"},
		{`"汉字"`, `"abc"`, "/name"},
		{`"low"`, `"lowest"`, "/level"},
		{`[1,"a"]`, `["a",1]`, "/span"},
		{`{"a":1}`, `{"a":1.5}`, "/counts"},
		{`[{"kind":"idea"}]`, `[{"kind":"bug"}]`, "/finding"},
	}
	for _, name := range []string{"pydantic", "zod", "zod-draft-7", "zod-draft-4"} {
		document, err := os.ReadFile(filepath.Join("testdata", name+".json"))
		if err != nil {
			t.Fatal(err)
		}
		schema := mustCompile(t, string(document))
		if _, err := schema.Extract(right); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		for _, m := range mistakes {
			if _, err := schema.Extract(strings.Replace(right, m.right, m.wrong, 1)); !strings.Contains(fmt.Sprint(err), m.place) {
				t.Errorf("%s with %s: got %v", name, m.wrong, err)
			}
		}
	}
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
			t.Errorf("%s: got %.200s and %v, want %.200s and %q", name, output, err, c.output, c.reason)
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
