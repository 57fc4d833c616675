package rig

import (
	"encoding/json"
	"reflect"
	"strings"

	"github.com/tidwall/gjson"
)

// JSON is any of the rig's results, or a gjson value.
type JSON interface {
	Get(path string) gjson.Result
}

// Expect takes pairs of a gjson path and the value that must be there. A nil value means absent or null.
func Expect(t T, got JSON, pairs ...any) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		path, _ := pairs[i].(string)
		want, err := json.Marshal(pairs[i+1])
		Must(t, err)
		if !reflect.DeepEqual(got.Get(path).Value(), gjson.ParseBytes(want).Value()) {
			t.Errorf("%s = %.500s, want %.500s\nin %.1500s", path, got.Get(path).Raw, want, got.Get("@ugly").Raw)
		}
	}
}

// Contains fails the test for each part that text lacks.
func Contains(t T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in: %.3000s", part, text)
		}
	}
}

// Lacks fails the test for each part that text has.
func Lacks(t T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in: %.3000s", part, text)
		}
	}
}

// Equal fails the test if two values differ.
func Equal[V comparable](t T, got, want V) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}
