package patch_test

import (
	"reflect"
	"strings"
	"testing"

	"dsh-mcp/cordis/patch"
)

var row = patch.Row{ID: "us", Name: "@local/us"}

func keys(dotted string) []string { return strings.Split(dotted, ".") }

// savedForms are the ways in which editors save the same text.
var savedForms = map[string]func(string) string{
	"LF":   func(s string) string { return s },
	"CRLF": func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
	"BOM":  func(s string) string { return "\ufeff" + s },
}

var setCases = []struct {
	name, before, key string
	value             any
	after             string
	// undone says that Unset brings back the text before.
	undone bool
}{
	{"a new profile", "# yours\n[]\n", "a", true, "# yours\n- id: us\n  config:\n    a: true\n", true},
	{"only comments", "# yours\n", "a", true, "# yours\n- id: us\n  config:\n    a: true\n", false},
	{"comments around the empty list", "[ # none\n] # yet\n", "a", true, "# none\n- id: us\n  config:\n    a: true # yet\n", false},
	{"no final newline", "- id: x\n  disabled: true", "a", int64(1), "- id: x\n  disabled: true\n- id: us\n  config:\n    a: 1", true},
	{"an indented list with a marker", "---\n  -   id: x # c\n\n# end\n...\n", "a", "b",
		"---\n  -   id: x # c\n  - id: us\n    config:\n      a: b\n\n# end\n...\n", true},
	{"a value beside its comment", "- id: us\n  config:\n    a:   1   # why\n    b: !!js  '`x ${y}`'\n", "a", int64(2),
		"- id: us\n  config:\n    a:   2   # why\n    b: !!js  '`x ${y}`'\n", false},
	{"an expression", "- id: us\n  config:\n    a: !!js process.env.A ?? 'x' # c\n", "a", "b", "- id: us\n  config:\n    a: b # c\n", false},
	{"after wide characters", "- {id: us, config: {说明: 你好😀, a: 'it''s', z: 1}}\n", "a", "b", "- {id: us, config: {说明: 你好😀, a: b, z: 1}}\n", false},
	{"a nested key", "- id: us\n  config:\n    a: 1\n- id: x\n", "relay.route", "/r", "- id: us\n  config:\n    a: 1\n    relay:\n      route: /r\n- id: x\n", true},
	{"a nested key in flow", "- id: us\n  config: { a: 1, }\n", "relay.route", "/r", "- id: us\n  config: { a: 1, relay: {route: /r}, }\n", false},
	{"a JSON file", `[{"id": "x"}]` + "\n", "a", []string{"/a b", "/c"}, `[{"id": "x"}, {id: us, config: {a: ["/a b", /c]}}]` + "\n", true},
	{"an empty config", "- id: us\n  config: # none\n- id: x\n", "a", true, "- id: us\n  config: # none\n    a: true\n- id: x\n", false},
	{"a row without config", "- id: us\n  disabled: false\n", "a", true, "- id: us\n  disabled: false\n  config:\n    a: true\n", true},
	{"a mapping for a word", "- id: us\n  config:\n    m: p/q # c\n", "m", map[string]any{"p": "x", "q": "y"},
		"- id: us\n  config:\n    m: # c\n      p: x\n      q: y\n", false},
	{"a list in block form", "- id: us\n  config:\n    l:\n    - /a\n    - /b\n    z: 1\n", "l", []string{"/c"}, "- id: us\n  config:\n    l: [/c]\n    z: 1\n", false},
	{"a block scalar", "- id: us\n  config:\n    t: |\n      # one\n\n      two\n    # z\n    z: 1\n", "t", "x\ny", "- id: us\n  config:\n    t: \"x\\ny\"\n    # z\n    z: 1\n", false},
	{"after a block scalar", "- id: us\n  config:\n    t: |+\n      one\n\n", "a", true, "- id: us\n  config:\n    t: |+\n      one\n\n    a: true\n", true},
	{"a folded plain value", "- id: us\n  config:\n    t: one\n      two\n", "a", "true", "- id: us\n  config:\n    t: one\n      two\n    a: \"true\"\n", true},
	{"an alias as the value", "- id: x\n  config: {t: &t 1}\n- id: us\n  config:\n    a: *t\n", "a", int64(2), "- id: x\n  config: {t: &t 1}\n- id: us\n  config:\n    a: 2\n", false},
	{"the last config of two", "- id: us\n  config: {a: 1}\n- id: us\n  config: {b: 1}\n- id: us\n  disabled: false\n", "a", int64(2),
		"- id: us\n  config: {a: 1}\n- id: us\n  config: {b: 1, a: 2}\n- id: us\n  disabled: false\n", true},
	{"an inserted row", "- id: us\n  config: {a: 1}\n- insert:\n  - id: g\n    group: true\n    config:\n    - id: us\n      name: n\n", "a", int64(2),
		"- id: us\n  config: {a: 1}\n- insert:\n  - id: g\n    group: true\n    config:\n    - id: us\n      name: n\n      config:\n        a: 2\n", true},
	{"a patch that the Harness skips", "- id: us\n  name: other\n  config: {a: 1}\n", "a", int64(1), "- id: us\n  name: other\n  config: {a: 1}\n- id: us\n  config:\n    a: 1\n", true},
	{"the same value", "- id: us\n  config: {a: 'b'}\n", "a", "b", "- id: us\n  config: {a: 'b'}\n", false},
}

func TestSet(t *testing.T) {
	for form, saved := range savedForms {
		for _, c := range setCases {
			t.Run(form+"/"+c.name, func(t *testing.T) {
				got, err := row.Set(saved(c.before), keys(c.key), c.value)
				if err != nil || got != saved(c.after) {
					t.Fatalf("Set gave %q, %v\nwant     %q", got, err, saved(c.after))
				}
				if got, err = row.Unset(got, keys(c.key)); err != nil || c.undone && got != saved(c.before) {
					t.Errorf("Unset gave %q, %v\nwant       %q", got, err, saved(c.before))
				}
			})
		}
	}
}

func TestUnset(t *testing.T) {
	for _, c := range []struct{ name, before, key, after string }{
		{"an absent key", "- id: us\n  config: {a: 1}\n", "b.c", "- id: us\n  config: {a: 1}\n"},
		{"comments stay", "- id: us\n  config:\n    # one\n    a: 'x # y' # two\n    b: 1\n", "a", "- id: us\n  config:\n    # one\n    # two\n    b: 1\n"},
		{"comments of an emptied row", "- id: us # one\n  config:\n    # two\n    a: 1\n", "a", "# one\n# two\n[]\n"},
		{"the first key of its entry", "- config: {a: 1}\n  id: us\n  disabled: true\n", "a", "- id: us\n  disabled: true\n"},
		{"an earlier config stays out of force", "- id: us\n  config: {a: 1}\n- id: us\n  config:\n    a: 2\n", "a", "- id: us\n  config: {a: 1}\n- id: us\n  config: {}\n"},
		{"the first of a flow mapping", "- id: us\n  config: {a: 1, b: 2}\n", "a", "- id: us\n  config: {b: 2}\n"},
	} {
		if got, err := row.Unset(c.before, keys(c.key)); err != nil || got != c.after {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.after)
		}
	}
}

func TestConfig(t *testing.T) {
	got, found, err := row.Config("- id: us\n  config: {old: 1}\n- id: us\n  config:\n    a: !!js 1+1\n    b: &d 2026-01-02\n    c: [*d, 5, no]\n")
	want := map[string]any{"a": patch.Expression("1+1"), "b": "2026-01-02", "c": []any{"2026-01-02", int64(5), "no"}}
	if err != nil || !found || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v, %v", got, found, err)
	}
	if _, found, err := row.Config("- id: us\n  disabled: true\n"); found || err != nil {
		t.Errorf("a row without config gave %v, %v", found, err)
	}
}

func TestSetRefuses(t *testing.T) {
	for text, cause := range map[string]string{
		"- id: us\n  config: {a: 1\n":        "not valid YAML",
		"- id: us\n\tconfig: 1\n":            "line 2",
		"id: us\n":                           "must be a list",
		"[]\n---\n[]\n":                      "more than one",
		"\xff\xfe[\x00]\x00":                 "UTF-8",
		"- id: us\n  config: {b: 1, b: 2}\n": "line 2 repeats a key",
		"&a [*a]":                            "refers to itself",
		"- id: us\n  config: !!js load()\n":  "config is a !!js expression",
		"- id: us\n  config: {a: false}\n":   "a on line 2 holds no keys",
		"- {id: x, config: &c {z: 1}}\n- {id: us, config: *c}\n":     "anchor &c",
		"- {id: us, config: &c {z: 1}}\n- {id: x, config: *c}\n":     "through a YAML anchor",
		"- {id: us, config: {a: {b: &c 1}}}\n- {id: x, other: *c}\n": "through a YAML anchor",
	} {
		if got, err := row.Set(text, keys("a.b"), true); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("Set(%q) = %q, %v; want an error with %q", text, got, err, cause)
		}
	}
}
