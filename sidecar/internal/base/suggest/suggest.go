// Package suggest finds the word that somebody probably meant.
package suggest

import (
	"strings"
	"unicode"
)

const maxWordBytes = 256

// Nearest returns the choice that word is a near miss of: equal but for letter case and
// punctuation, or a few slips away. Of equally near choices the first wins.
func Nearest(word string, choices []string) (string, bool) {
	if len(word) > maxWordBytes {
		return "", false
	}
	typed := letters(word)
	best, least := "", -1
	for _, choice := range choices {
		meant := letters(choice)
		slips := distance(typed, meant)
		if slips <= tolerance(len(meant)) && (least < 0 || slips < least) {
			best, least = choice, slips
		}
	}
	return best, least >= 0
}

// Hint returns "; did you mean X?" for a near miss, and otherwise "".
func Hint(word string, choices []string) string {
	if meant, ok := Nearest(word, choices); ok {
		return "; did you mean " + meant + "?"
	}
	return ""
}

func tolerance(length int) int { return min((length+1)/4, 4) }

func letters(word string) []rune {
	var kept []rune
	for _, r := range strings.ToLower(word) {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

// distance counts insertions, deletions, substitutions and swaps of neighbours.
func distance(a, b []rune) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range b {
			cost := 1
			if a[i] == b[j] {
				cost = 0
			}
			row[j+1] = min(old[j+1]+1, row[j]+1, old[j]+cost)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
