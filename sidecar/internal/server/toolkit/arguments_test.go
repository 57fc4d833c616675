package toolkit

import (
	"strings"
	"testing"
)

var sampleParams = []Param{
	Text("prompt", "").Required().Range(1, 10),
	String("sessionId", ""),
	Integer("limit", "").Default(20).Range(1, 200),
	Boolean("wait", ""),
	Enum("mode", "", "queue", "steer"),
	Enum("permissionPreset", "", "read-only", "workspace-write").Strict(),
	List("roles", "", Enum("", "", "user", "assistant")),
	List("answers", "", Object("", "", String("id", "").Required(), Strings("selected", "").Required())),
	Document("outputSchema", ""),
	StringMap("environment", ""),
}

func normalise(arguments string, strict bool) string {
	var sent map[string]any
	if err := decode([]byte(arguments), &sent); err != nil {
		return "unreadable"
	}
	n := normaliser{strict: strict}
	kept, err := n.fields("", sampleParams, sent)
	if err != nil {
		return "error: " + err.Error()
	}
	return strings.TrimSpace(string(mustEncode(kept)) + " " + strings.Join(n.notes, " "))
}

func TestArgumentsAsClientsSendThem(t *testing.T) {
	for _, c := range []struct{ sent, want, strictly string }{
		{`"sessionId":"","limit":null,"roles":[],"wait":" ","nonsense":null`, `{"limit":20,"prompt":" hi "}`, ""},
		{`"sessionId":" s1 ","limit":" 5","wait":"False","mode":" STEER"`, `{"limit":5,"mode":"steer","prompt":" hi ","sessionId":"s1","wait":false}`, ""},
		{`"sessionId":12345678901234567890`, `"sessionId":"12345678901234567890"`, ""},
		{`"limit":1e9`, `"limit":200,`, "error: limit must be a whole number from 1 to 200"},
		{`"limit":7.9`, `"limit":7,`, "error: limit must"},
		{`"limit":"NaN"`, `"limit":20,"prompt":" hi "} limit must be a whole number`, "error: limit must"},
		{`"mode":"fast"`, `} mode must be one of queue, steer, so "fast" was ignored.`, "error: mode must"},
		{`"session_id":"s"`, `} Unknown argument "session_id" was ignored; did you mean sessionId?`, "error: unknown argument"},
		{`"colour":1`, `} Unknown argument "colour" was ignored.`, ""},
		{`"permissionPreset":"readonly"`, "error: permissionPreset must be one of", ""},
		{`"permisionPreset":"read-only"`, "error: unknown argument", ""},
		{`"permissionMode":"read-only"`, "did you mean permissionPreset? Nothing was done", ""},
		{`"roles":"User"`, `"roles":["user"]`, ""},
		{`"answers":"[{\"id\":\"q\",\"selected\":[]}]"`, `"answers":[{"id":"q","selected":[]}]`, ""},
		{`"answers":[{"selected":["a"]}]`, "error: answers[0].id is required", ""},
		{`"outputSchema":"{\"const\":9007199254740993}"`, `"outputSchema":{"const":9007199254740993}`, ""},
		{`"outputSchema":"{oops"`, "error: outputSchema must be a valid JSON object", ""},
		{`"environment":{"A":1,"B":""}`, `"environment":{"A":"1","B":""}`, ""},
		{`"outputSchema":{},"environment":"{}","sessionId":{},"nonsense":{}`, `{"limit":20,"prompt":" hi "}`, ""},
		{`"sessionId":{"a":1}`, "error: sessionId must be a string", ""},
		{`"prompt":"\n"`, "error: prompt is required", ""},
		{`"prompt":"😀😀😀😀😀😀"`, "error: prompt must have 1 to 10 characters, not 12", ""},
	} {
		sent := `{"prompt":" hi ",` + c.sent + `}`
		if got := normalise(sent, false); !strings.Contains(got, c.want) {
			t.Errorf("%s\n got %s\nwant %s", c.sent, got, c.want)
		}
		if c.strictly == "" {
			c.strictly = c.want
		}
		if got := normalise(sent, true); !strings.Contains(got, c.strictly) {
			t.Errorf("strictly, %s\n got %s\nwant %s", c.sent, got, c.strictly)
		}
	}
}

// What comes out of the normaliser passes through it again unchanged, even strictly.
func FuzzArguments(f *testing.F) {
	f.Add(`{"prompt":"a","limit":"-4.5","roles":["USER","x"],"answers":{"id":1,"selected":"b"},"outputSchema":"{}"}`)
	f.Fuzz(func(t *testing.T, arguments string) {
		var sent map[string]any
		if decode([]byte(arguments), &sent) != nil {
			return
		}
		kept, err := new(normaliser).fields("", sampleParams, sent)
		if err != nil {
			return
		}
		once := string(mustEncode(kept))
		if twice := normalise(once, true); twice != once {
			t.Errorf("%s became %s", once, twice)
		}
	})
}
