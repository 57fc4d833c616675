package search

import (
	"math"
	"testing"

	"dsh-mcp/sidecar/internal/base/textmatch"
)

func countCandidates(t *testing.T, x *index, text string, first, end int64) int {
	found, err := x.candidates(t.Context(), text, first, end)
	check(t, err)
	defer found.close()
	for !found.exhausted() {
		check(t, found.pull())
	}
	return len(found.ids)
}

func FuzzCandidatesIncludeEveryHit(f *testing.F) {
	f.Add(`say "a" OR b*`, `"a" or`)
	f.Add("a\x00b\xff", "\x00B\xfe")
	f.Add("数据库", "据")
	f.Add("aaaaaaaa", "aaaaaaaa")
	f.Add("abcabcab), NEAR(", "bcabcab), near(")
	f.Add("The ", "Configuration of the  PLUGIN, 数据 库数据")
	x, err := openIndex(f.Context(), indexPath(f))
	check(f, err)
	f.Cleanup(func() { check(f, x.close(false)) })
	f.Fuzz(func(t *testing.T, text, query string) {
		text += query // or hardly any pair would be a hit
		check(t, x.add(t.Context(), "s", Log{Messages: []Message{{Text: text}}}, Listed{}))
		end := x.entries["s"].endID()
		if query != "" && textmatch.Contains(text, query) && countCandidates(t, x, query, end-1, end) != 1 {
			t.Errorf("the index misses %q in %q", query, text)
		}
	})
}

func TestAPhraseIsRuledOutByItsJoints(t *testing.T) {
	x, err := openIndex(t.Context(), indexPath(t))
	check(t, err)
	defer func() { check(t, x.close(false)) }()
	check(t, x.add(t.Context(), "s", Log{Messages: []Message{{Text: "the plugin of the session"}, {Text: "the session plugin of the"}}}, Listed{}))
	same(t, "candidates", countCandidates(t, x, "plugin of the session", 0, math.MaxInt64), 1)
}
