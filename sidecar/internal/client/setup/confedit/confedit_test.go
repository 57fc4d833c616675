package confedit

import (
	"strings"
	"testing"
)

func at(dotted string, value any) Edit { return Edit{strings.Split(dotted, "."), value} }

var (
	entry  = Object{{"command", "c"}}
	addDSH = at("s.dsh", entry)
)

// savedForms are the ways in which editors save the same text.
var savedForms = map[string]func(string) string{
	"LF":   func(s string) string { return s },
	"CRLF": func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
	"BOM":  func(s string) string { return byteOrderMark + s },
}

var editCases = []struct {
	name   string
	format Format
	before string
	edit   Edit
	after  string
	// undone says that deleting the value brings back the text before.
	undone bool
}{
	{"an empty object", JSON, "{}\n", addDSH, "{\n  \"s\": {\n    \"dsh\": {\n      \"command\": \"c\"\n    }\n  }\n}\n", false},
	{"only a comment", JSON, "\n// mine", at("a", 1), "\n// mine\n{\n  \"a\": 1\n}\n", false},
	{"tabs", JSON, "{\n\t\"s\": {}\n}", addDSH, "{\n\t\"s\": {\n\t\t\"dsh\": {\n\t\t\t\"command\": \"c\"\n\t\t}\n\t}\n}", true},
	{"one line", JSON, `{"s":{"x":1},"n":1.50}` + "\n", addDSH, `{"s":{"x":1,"dsh":{"command":"c"}},"n":1.50}` + "\n", true},
	{"a comment on the last member", JSON, "{\n  \"x\": 1 // one\n} // end", at("a", "<&>"), "{\n  \"x\": 1, // one\n  \"a\": \"<&>\"\n} // end", true},
	{"a trailing comma", JSON, "{\n    \"x\": 1, /* one */\n}\n", at("a", true), "{\n    \"x\": 1, /* one */\n    \"a\": true,\n}\n", true},
	{"null for the list", JSON, `{"s":null}`, addDSH, `{"s":{"dsh":{"command":"c"}}}`, false},
	{"a repeated name", JSON, `{"a":1,"\u0061":2}`, at("a", 3), `{"a":1,"\u0061":3}`, false},
	{"deleting the first", JSON, "{\n  // a\n  \"a\": 1,\n  \"b\": 2\n}", at("a", nil), "{\n  // a\n  \"b\": 2\n}", false},
	{"deleting before a brace", JSON, "{\"b\": 2, // b\n\"a\": 1}", at("a", nil), "{\"b\": 2 // b\n}", false},

	{"after other tables", TOML, "m = nan\n\n[s.x] # c\nk = 'v'\n", addDSH, "m = nan\n\n[s.x] # c\nk = 'v'\n\n[s.dsh]\ncommand = \"c\"\n", true},
	{"no final newline", TOML, "a = 1\nb = 2", addDSH, "a = 1\nb = 2\n\n[s.dsh]\ncommand = \"c\"", true},
	{"a header inside a string", TOML, "t = '''\n[s.dsh]\n'''\n", addDSH, "t = '''\n[s.dsh]\n'''\n\n[s.dsh]\ncommand = \"c\"\n", true},
	{"dotted keys", TOML, "s.x.k = 1\n", addDSH, "s.x.k = 1\n\n[s.dsh]\ncommand = \"c\"\n", true},
	{"an inline list", TOML, "s = { x = { k = 1 } } # c\n", addDSH, "s = { x = { k = 1 }, dsh = { command = \"c\" } } # c\n", true},
	{"an empty inline list", TOML, "s = {}\n", addDSH, "s = { dsh = { command = \"c\" } }\n", false},
	{"a value over several lines", TOML, "[ s . \"dsh\" ]\nargs  = [\n  'a',\n] # c\n", at("s.dsh.args", []string{`C:\a`}), "[ s . \"dsh\" ]\nargs  = [\"C:\\\\a\"] # c\n", false},
	{"a key in a sub-table", TOML, "[s.dsh]\nk = 1\n[s.dsh.env]\n  A = '1'\n\n[z]\n", at("s.dsh.env.B", "2"), "[s.dsh]\nk = 1\n[s.dsh.env]\n  A = '1'\n  B = \"2\"\n\n[z]\n", true},
	{"a key before a sub-table", TOML, "[s.dsh]\nk = 1 # c\n[s.dsh.env]\n", at("s.dsh.t", 5), "[s.dsh]\nk = 1 # c\nt = 5\n[s.dsh.env]\n", true},
	{"a key among dotted keys", TOML, "[s]\ndsh.k = 1\nx.k = 2\n", at("s.dsh.t", 5), "[s]\ndsh.k = 1\ndsh.t = 5\nx.k = 2\n", true},
	{"a key in an inline entry", TOML, "[s]\ndsh = {k = 1}\n", at("s.dsh.env.A B", "2"), "[s]\ndsh = {k = 1, env.\"A B\" = \"2\"}\n", true},
	{"replacing a table", TOML, "[s.dsh]\nold = 1\n[s.x]\n", addDSH, "[s.x]\n\n[s.dsh]\ncommand = \"c\"\n", false},
	{"deleting scattered parts", TOML, "[s.dsh] # one\nk = 1\n\n# two\n[s.dshx]\n\n[[s.dsh.l]]\nA = 1\n", at("s.dsh", nil), "# one\n\n# two\n[s.dshx]\n", false},
	{"deleting the first inline", TOML, "s = { dsh = 1, x = 2 }\n", at("s.dsh", nil), "s = { x = 2 }\n", false},
}

func TestApply(t *testing.T) {
	for form, saved := range savedForms {
		for _, c := range editCases {
			t.Run(string(c.format)+"/"+form+"/"+c.name, func(t *testing.T) {
				got, err := c.format.Apply(saved(c.before), c.edit)
				if err != nil || got != saved(c.after) {
					t.Fatalf("got %q, %v\nwant %q", got, err, saved(c.after))
				}
				if got, err = c.format.Apply(got, Edit{Path: c.edit.Path}); err != nil || c.undone && got != saved(c.before) {
					t.Errorf("deleting gave %q, %v\nwant %q", got, err, saved(c.before))
				}
			})
		}
	}
}

func TestApplyRefusesWithoutQuotingTheFile(t *testing.T) {
	for _, c := range []struct {
		format      Format
		text, cause string
	}{
		{JSON, `{"s": {"x": "secret"`, "ends before"},
		{JSON, "{\n\"x\": secret}", "line 2, column 6"},
		{JSON, `["secret"]`, "one JSON object"},
		{JSON, `{"s": ["secret"]}`, "s must hold named entries"},
		{TOML, "a = 1\nx = secret\n", "line 2"},
		{TOML, "[a]\n[a]\nx = 'secret'\n", "not valid TOML"},
		{TOML, "[[s]]\nx = 'secret'\n", "s must hold named entries"},
	} {
		if _, err := c.format.Apply(c.text, addDSH); err == nil || !strings.Contains(err.Error(), c.cause) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gave %v, want %q", c.text, err, c.cause)
		}
	}
}

// lossyEditor drops the file's other values, as a faulty editor might.
type lossyEditor struct{ jsonEditor }

func (e lossyEditor) set(_ string, path []string, value any) (string, error) {
	return e.jsonEditor.set("", path, value)
}

func TestAnEditThatChangesMoreIsRefused(t *testing.T) {
	if got, err := apply(lossyEditor{}, `{"s":{"other":1}}`, addDSH); err == nil {
		t.Errorf("got %q", got)
	}
}

func TestJSONExtras(t *testing.T) {
	for text, want := range map[string][2]bool{
		"":                       {false, false},
		"{\"a\": \"//,}\" \n}\n": {false, false},
		`{"a": [/* c */]}`:       {true, false},
		"// c\n{}":               {true, false},
		`{"a": [1,]}`:            {false, true},
		`{"a": 1, }`:             {false, true},
	} {
		if comments, commas := JSONExtras(text); [2]bool{comments, commas} != want {
			t.Errorf("JSONExtras(%q) = %v, %v", text, comments, commas)
		}
	}
}
