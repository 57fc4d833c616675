package git

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"
)

func randomText(random *rand.Rand, pieces []string, most int) string {
	var text strings.Builder
	for range random.IntN(most + 1) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

func TestPagesJoinToTheWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		diff, size := randomText(random, []string{"a", "é", "中", "😀", "\n", "\r\n"}, 60), random.IntN(30)
		var pages []string
		for rest := diff; rest != ""; {
			page := Page(rest, size)
			rest = rest[len(page):]
			pages = append(pages, page)
			tooLong := len(page) > size && utf8.RuneCountInString(page) > 1
			badEnd := rest != "" && (page == "" || strings.Contains(page, "\n") && !strings.HasSuffix(page, "\n"))
			if tooLong || badEnd || !utf8.ValidString(page) {
				t.Fatalf("%q in pages of %d has the page %q", diff, size, page)
			}
		}
		same(t, "joined pages", strings.Join(pages, ""), diff)
	}
}
