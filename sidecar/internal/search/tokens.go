package search

import (
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"unicode/utf8"

	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/base/textmatch"
)

// phraseBytes is as much of a query as the index is asked for. More would narrow little and cost a
// lookup for each character.
const phraseBytes = 48

// A message over hugeBytes has one token, which makes it a candidate for every query. Its own would
// narrow little, and take several times its size in memory.
const (
	hugeBytes = 1 << 20
	hugeToken = "huge"
)

// tokensOf returns what the trigrams and shortgrams tables get of a message.
func tokensOf(message string) (text, short string) {
	if len(message) > hugeBytes {
		return "", hugeToken
	}
	text = indexable(message)
	return text, shortgrams(text) + joints(text)
}

// indexable is text as the tokenizers get it. NUL would end an FTS query.
func indexable(text string) string { return strings.ReplaceAll(textmatch.Fold(text), "\x00", " ") }

// shortgrams lists each character and each pair of characters in text once, as words in hex.
// FTS5's trigram tokenizer cannot find anything shorter than three characters.
func shortgrams(text string) string {
	var words []byte
	seen := map[string]bool{}
	previous := 0
	for i, r := range text {
		end := i + utf8.RuneLen(r)
		for _, gram := range [...]string{text[i:end], text[previous:end]} {
			if !seen[gram] {
				seen[gram] = true
				words = append(hex.AppendEncode(words, []byte(gram)), ' ')
			}
		}
		previous = i
	}
	return string(words)
}

// joints lists a hash of the text around each space between words. All the trigrams of a phrase are
// often common, so that ruling it out by them takes longer the more messages there are.
func joints(text string) string {
	const reach = 6
	var words []byte
	for i := reach; i < len(text)-reach; i++ {
		if text[i] == ' ' && text[i-1] != ' ' && text[i+1] != ' ' {
			hash := crc32.ChecksumIEEE([]byte(text[i-reach : i+1+reach]))
			// No shortgram starts with j.
			words = append(strconv.AppendUint(append(words, 'j'), uint64(hash), 36), ' ')
		}
	}
	return string(words)
}

const (
	byShortgrams = "SELECT rowid FROM shortgrams WHERE shortgrams MATCH ?1"
	byTrigrams   = "SELECT rowid FROM trigrams WHERE trigrams MATCH ?1"
)

// candidateQuery returns the statement that finds the messages that may hold text, and its argument.
// Text is only ever hashed or inside quotes there, where FTS5 sees no operator.
func candidateQuery(text string) (statement, match string) {
	text = textcut.HeadBytes(indexable(text), phraseBytes)
	if all := joints(text); all != "" {
		return byShortgrams, all
	}
	chars := []rune(text)
	if len(chars) < 3 {
		return byShortgrams, `"` + hex.EncodeToString([]byte(text)) + `"`
	}
	// A phrase would look up every trigram. Every third, near each other, narrows about as well.
	last := len(chars) - 3
	var trigrams []string
	for at := 0; at < len(chars); at += 3 {
		trigrams = append(trigrams, `"`+strings.ReplaceAll(string(chars[min(at, last):][:3]), `"`, `""`)+`"`)
	}
	return byTrigrams, fmt.Sprintf("NEAR(%s, %d)", strings.Join(trigrams, " "), last)
}
