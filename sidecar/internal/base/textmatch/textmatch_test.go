package textmatch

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
		if got, ok := Snippet(c.text, c.query, c.chars); got != c.want || ok != (c.want != "") {
			t.Errorf("%q gives %q, %t; want %q", c.query, got, ok, c.want)
		}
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
		hidden := ok && textcut.Len(query) <= chars && !Contains(snippet, query)
		if ok != Contains(text, query) || hidden || textcut.Len(snippet) > chars+2 || utf8.ValidString(text) && !utf8.ValidString(snippet) {
			t.Errorf("snippet %q", snippet)
		}
	})
}

func FuzzASketchRulesOutNoMatch(f *testing.F) {
	f.Add("Fix the ", "ΟΔΟΣ", " map")
	f.Add("a\x00", "\x00b\xff", "")
	f.Add("", "鲸", "鱼")
	f.Fuzz(func(t *testing.T, before, query, after string) {
		text := before + strings.ToLower(query) + after
		if sketch := SketchOf("other", text); Contains(text, query) && !sketch.MayContain(new(SketchOf(query))) {
			t.Errorf("the sketch of %q rules out %q", text, query)
		}
	})
}

func TestASketchRulesOutWhatIsAbsent(t *testing.T) {
	sketch := SketchOf("Fix the build", "/home/me/project")
	for _, query := range []string{"鲸", "z", "build the fix", "d/"} {
		if sketch.MayContain(new(SketchOf(query))) {
			t.Errorf("%q was not ruled out", query)
		}
	}
}
