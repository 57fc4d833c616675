package patch_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"dsh-mcp/cordis/patch"
)

var (
	writtenValues = []string{
		"1", "plain words", `"a \" # b"`, "'it''s'", "!!js process.env.A || 'b'", "[a, 'b]', {c: d}]", "{}", "", "~", "中文",
		"|\n        # text\n\n        more", ">-\n        folded\n        text", "\n        deep: 1", "\n      - item",
	}
	newValues = []any{
		true, int64(-5), "word", "", "null", "1e3", "0x1F", "a: b # c", "C:\\Users\\me", "line\nbreak\u2028\x7f", "!!js x", "*a", "'", "😀",
		[]string{}, []string{"a,b", "/c"}, map[string]any{"provider": "p", "model": "m:1"},
	}
)

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func randomRow(random *rand.Rand, id string) string {
	parts := []string{fmt.Sprintf("- id: %s # note-%s\n  config:\n    kept: 1\n", id, id)}
	for _, i := range random.Perm(4)[:random.IntN(4)] {
		parts = append(parts, pick(random, []string{"", "\n", "    # note\n", "# note\n"}))
		parts = append(parts, fmt.Sprintf("    k%d: %s\n", i, pick(random, writtenValues)))
	}
	return strings.Join(parts, "")
}

func TestEditsKeepOtherRowsAndComments(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		saved := savedForms[pick(random, []string{"LF", "CRLF", "BOM"})]
		head, tail := randomRow(random, "x"), randomRow(random, "y")
		text := saved(head + randomRow(random, "us") + tail)
		head, tail = saved(head), strings.TrimPrefix(saved(tail), "\ufeff")
		for range 4 {
			key, value := fmt.Sprint("k", random.IntN(5)), pick(random, newValues)
			want := configOf(t, text)
			edited, err := row.Set(text, keys(key), value)
			if want[key] = value; random.IntN(3) == 0 {
				edited, err = row.Unset(text, keys(key))
				delete(want, key)
			}
			if err != nil {
				t.Fatalf("%s = %#v in %q: %v", key, value, text, err)
			}
			if got := configOf(t, edited); fmt.Sprint(got) != fmt.Sprint(want) {
				t.Fatalf("config is %v, want %v, in %q", got, want, edited)
			}
			if !strings.HasPrefix(edited, head) || !strings.HasSuffix(edited, tail) || strings.Count(edited, "# note") != strings.Count(text, "# note") {
				t.Fatalf("%s = %#v turned %q into %q", key, value, text, edited)
			}
			text = edited
		}
	}
}

func configOf(t *testing.T, text string) map[string]any {
	t.Helper()
	config, _, err := row.Config(text)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	values, _ := config.(map[string]any)
	return values
}

func FuzzSetAndUnset(f *testing.F) {
	for _, c := range setCases {
		f.Add(c.before, c.key, "value")
	}
	f.Fuzz(func(t *testing.T, text, key, value string) {
		_, _ = row.Unset(text, keys(key))
		edited, err := row.Set(text, keys(key), value)
		if err != nil {
			return
		}
		var got any = configOf(t, edited)
		for _, name := range keys(key) {
			got = got.(map[string]any)[name]
		}
		if got != value {
			t.Errorf("%q reads back as %#v", edited, got)
		}
		other := patch.Row{ID: "x"}
		before, _, _ := other.Config(text)
		if after, _, _ := other.Config(edited); !reflect.DeepEqual(before, after) {
			t.Errorf("another row's config changed from %v to %v", before, after)
		}
	})
}
