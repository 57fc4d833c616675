package dshtools

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"dsh-mcp/sidecar/internal/harness/fold"
)

const pageBytes = 24_000

func randomText(random *rand.Rand, most int) string {
	pieces := []string{"a", " ", "\n", "é", "中", "𝒳", "👩‍🔬"}
	var text strings.Builder
	for range 1 + random.IntN(most) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

func TestPagesByAfterSeqJoinToTheWhole(t *testing.T) {
	roles := []string{fold.RoleUser, fold.RoleAssistant}
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		in := readInput{AfterSeq: new(random.Int64N(30) - 1), Roles: roles[random.IntN(3):]}
		var transcript []fold.Message
		var want, got []int64
		for seq := range random.Int64N(90) {
			if random.IntN(3) > 0 {
				continue
			}
			role := roles[random.IntN(2)]
			transcript = append(transcript, fold.Message{Seq: seq, Role: role, Text: randomText(random, 9)})
			if seq > *in.AfterSeq && (len(in.Roles) == 0 || slices.Contains(in.Roles, role)) {
				want = append(want, seq)
			}
		}
		for ended := false; !ended; {
			var page readResult
			in.Mode, in.Limit = []string{modeTail, modeHead, modeOutline}[random.IntN(3)], new(random.IntN(6))
			page.showPage(transcript, &in)
			left := len(want) - len(got)
			if page.MatchedMessages != left || page.Returned != len(page.Messages) || page.Window.ReachedEnd != (page.Returned == left) ||
				(page.Returned < left && page.Returned != *in.Limit) {
				t.Fatalf("seed %d: with %d left and limit %d: %+v", seed, left, *in.Limit, page)
			}
			for _, message := range page.Messages {
				got = append(got, message.Seq)
			}
			in.AfterSeq, ended = page.Window.NextAfterSeq, page.Window.ReachedEnd
		}
		if !slices.Equal(got, want) {
			t.Fatalf("seed %d: read %v, want %v", seed, got, want)
		}
	}
}

func TestPartsByOffsetJoinToTheWhole(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		long := seed%30 == 0
		text := randomText(random, 60)
		if long {
			text = strings.Repeat(text, 3*pageBytes/len(text))
		}
		in, joined := readInput{Seq: new(int64(7)), room: pageBytes}, ""
		for more := true; more; {
			if !long {
				in.MaxChars = new(random.IntN(12))
			}
			var page readResult
			if err := page.showPart([]fold.Message{{Seq: 7, Text: text}}, &in); err != nil {
				t.Fatal(err)
			}
			part := *page.Messages[0].Text
			joined += part
			in.Offset, more = page.NextOffset, page.NextOffset > 0
			// An offset is what a JavaScript client would count.
			if part == "" || len(part) > pageBytes || !utf8.ValidString(part) || page.Messages[0].Truncated != more ||
				(more && in.Offset != len(utf16.Encode([]rune(joined)))) {
				t.Fatalf("seed %d: after %d bytes, the part %.40q has nextOffset %d", seed, len(joined), part, in.Offset)
			}
		}
		if joined != text {
			t.Fatalf("seed %d: %.80q came back as %.80q", seed, text, joined)
		}
	}
}

func TestADefaultPageOfMessagesFitsItsRoom(t *testing.T) {
	var transcript []fold.Message
	for seq := range int64(300) {
		transcript = append(transcript, fold.Message{Seq: seq, Text: strings.Repeat("中", 3000)})
	}
	for mode, edge := range map[string]int64{modeTail: 299, modeHead: 0, modeOutline: 0} {
		var page readResult
		page.showPage(transcript, &readInput{Mode: mode, room: 20_000})
		if size := encodedSize(page); size > 21_000 || size < 10_000 || *page.Window.FirstSeq != edge && *page.Window.LastSeq != edge ||
			*page.Window.LastSeq != page.Messages[page.Returned-1].Seq {
			t.Errorf("%s: %d bytes, with the window %d to %d", mode, size, *page.Window.FirstSeq, *page.Window.LastSeq)
		}
	}
}
