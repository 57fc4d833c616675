package textcut

import "testing"

func TestCutsKeepCharactersWhole(t *testing.T) {
	const text = "a中😀b" // 1, 1, 2 and 1 units; 1, 3, 4 and 1 bytes
	if got := Len(text); got != 5 {
		t.Errorf("Len = %d, want 5", got)
	}
	for _, c := range []struct {
		name string
		cut  func(string, int) string
		want map[int]string
	}{
		{"Head", Head, map[int]string{-1: "", 0: "", 2: "a中", 3: "a中", 4: "a中😀", 9: text}},
		{"Tail", Tail, map[int]string{-1: "", 0: "", 1: "b", 2: "b", 3: "😀b", 9: text}},
		{"From", From, map[int]string{-1: text, 2: "😀b", 3: "😀b", 4: "b", 9: ""}},
		{"Ellipsis", Ellipsis, map[int]string{3: "a中…", 4: "a中😀…", 5: text}},
		{"HeadBytes", HeadBytes, map[int]string{-1: "", 3: "a", 4: "a中", 7: "a中", 9: text}},
		{"TailBytes", TailBytes, map[int]string{-1: "", 4: "b", 5: "😀b", 7: "😀b", 9: text}},
	} {
		for n, want := range c.want {
			if got := c.cut(text, n); got != want {
				t.Errorf("%s(%d) = %q, want %q", c.name, n, got, want)
			}
		}
	}
}
