package confedit

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func randomJSON(random *rand.Rand) string {
	gap := func() string { return pick(random, "", " ", "\n  ", "\n\t", " // note\n", " /* note */ ") }
	var members []string
	for i := range 1 + random.IntN(3) {
		value := pick(random, `1e400`, `"\u00e9 // }"`, `[1,2,]`, `{"dsh":{}}`, `12345678901234567890`)
		members = append(members, fmt.Sprintf(`%s"x%d"%s:%s%s`, gap(), i, gap(), gap(), value))
	}
	return gap() + `{"s":{` + strings.Join(members, ",") + pick(random, "", ",") + gap() + "}" + gap() + "}" + gap()
}

func randomTOML(random *rand.Rand) string {
	parts := []string{pick(random, "", "# note\n", "m = 1979-05-27T07:32:00Z\n", "s.y.k = 1 # note\n")}
	for i := range 1 + random.IntN(3) {
		parts = append(parts, fmt.Sprintf(pick(random, "[s.x%d]\n", "\n  [ s.'x%d' ] # note\n", "[[list]] # %d\n", "[projects.\"C:\\\\%d\"]\n"), i))
		parts = append(parts, pick(random, "", "k = [\n  1, # note\n]\n", "k = \"\"\"\n[s.dsh]\n\"\"\"\n", "k = { dsh = 1 }\n\n"))
	}
	return strings.Join(parts, "") + pick(random, "", "# note", "last = true")
}

// isSubsequence reports whether whole is part with bytes added.
func isSubsequence(part, whole string) bool {
	for i := range len(whole) {
		if part != "" && part[0] == whole[i] {
			part = part[1:]
		}
	}
	return part == ""
}

func TestAddingOnlyInsertsAndDeletingKeepsComments(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 1000 {
		format, text := JSON, randomJSON(random)
		if random.IntN(2) == 0 {
			format, text = TOML, randomTOML(random)
		}
		text = savedForms[pick(random, "LF", "CRLF", "BOM")](text)
		command := pick(random, `C:\Program Files\a "b"`, "/家/😀", "a\tb\n\x7f\u2028", "'''")
		added, err := format.Apply(text, at("s.dsh", Object{{"command", command}, {"args", []string{"stdio"}}}), at("s.dsh.env.A", "1"))
		if err != nil || !isSubsequence(text, added) {
			t.Fatalf("adding to %q gave %q, %v", text, added, err)
		}
		data, _ := format.Decode(added)
		if got, _ := At(data, "s", "dsh", "command"); got != command {
			t.Fatalf("%q reads back as %q", command, got)
		}
		removed, err := format.Apply(added, at("s.dsh", nil))
		if err != nil || strings.Join(strings.Fields(removed), "") != strings.Join(strings.Fields(text), "") {
			t.Fatalf("%q became %q, %v", text, removed, err)
		}
	}
}

func FuzzApply(f *testing.F) {
	for _, c := range editCases {
		f.Add(c.format == TOML, c.before)
	}
	f.Fuzz(func(t *testing.T, isTOML bool, text string) {
		format := map[bool]Format{true: TOML, false: JSON}[isTOML]
		data, err := format.Decode(text)
		if err != nil || checkParents(data, addDSH.Path) != nil {
			return
		}
		added, err := format.Apply(text, addDSH, at("s.dsh.env.A", "1"))
		if err != nil {
			t.Fatalf("a valid file was refused: %v", err)
		}
		if again, err := format.Apply(added, at("s.dsh.env.A", "1")); err != nil || again != added {
			t.Errorf("a second edit turned %q into %q, %v", added, again, err)
		}
		if _, err := format.Apply(added, at("s.dsh", nil)); err != nil {
			t.Errorf("deleting from %q: %v", added, err)
		}
	})
}
