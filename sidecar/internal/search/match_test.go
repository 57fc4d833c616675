package search

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"dsh-mcp/sidecar/internal/base/textcut"
)

func TestSnippet(t *testing.T) {
	x := func(n int) string { return strings.Repeat("x", n) }
	for _, c := range []struct {
		text, query string
		chars       int
		want        string
	}{
		{"a Hit b", "hIT", 200, "a Hit b"},
		{x(100) + "hit" + x(200), "hit", 200, "…" + x(60) + "hit" + x(137) + "…"},
		{x(100) + "hit" + x(100), "hit", 40, "…" + x(18) + "hit" + x(19) + "…"},
		{strings.Repeat("😀", 40) + "x中", "中", 200, "…" + strings.Repeat("😀", 29) + "x中"},
		{strings.Repeat("İ", 70) + "ΟΔΟΣ", "οδος", 200, "…" + strings.Repeat("İ", 60) + "ΟΔΟΣ"},
		{"abc", "a_c", 200, ""},
	} {
		got, ok := Snippet(c.text, c.query, c.chars)
		same(t, "snippet", got, c.want)
		same(t, "found", ok, c.want != "")
	}
}

func TestFoldsShortcutsAgreeWithUnicode(t *testing.T) {
	for r := range rune(0x10000) {
		if got, want := Fold(string(r)), string(unicode.ToLower(unicode.ToUpper(r))); got != want {
			t.Errorf("%U folds to %q, want %q", r, got, want)
		}
	}
}

func FuzzSnippet(f *testing.F) {
	f.Add("İa\xffȺ😀", "ⱥ", 3)
	f.Fuzz(func(t *testing.T, text, query string, chars int) {
		chars &= 0xff
		snippet, ok := Snippet(text, query, chars)
		same(t, "found", ok, Contains(text, query))
		hidden := ok && textcut.Len(query) <= chars && !Contains(snippet, query)
		if hidden || textcut.Len(snippet) > chars+2 || utf8.ValidString(text) && !utf8.ValidString(snippet) {
			t.Errorf("snippet %q", snippet)
		}
	})
}

func FuzzCandidatesIncludeEveryHit(f *testing.F) {
	f.Add(`say "a" OR b*`, `"a" or`)
	f.Add("a\x00b\xff", "\x00B\xfe")
	f.Add("数据库", "据")
	f.Add("aaaaaaaa", "aaaaaaaa")
	f.Add("abcabcab), NEAR(", "bcabcab), near(")
	x, err := openIndex(f.Context(), indexPath(f))
	check(f, err)
	f.Cleanup(func() { check(f, x.close(false)) })
	f.Fuzz(func(t *testing.T, text, query string) {
		text += query // or hardly any pair would be a hit
		check(t, x.add(t.Context(), "s", Log{Messages: []Message{{Text: text}}}, ""))
		end := x.entries["s"].endID()
		ids, err := x.candidates(t.Context(), query, end-1, end)
		check(t, err)
		if query != "" && Contains(text, query) && len(ids) != 1 {
			t.Errorf("the index misses %q in %q", query, text)
		}
	})
}
