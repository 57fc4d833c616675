package wire_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestPagesOfASessionJoinToTheWhole(t *testing.T) {
	t.Parallel()
	client, random := shared(t).MCP(t), rand.New(rand.NewPCG(1, 1))
	const piece, times = "a𝒳中\"\né", 6000
	session := client.Call(t, "dsh_run_prompt", rig.Object{"prompt": model.Script(
		model.Say("one"), model.Bash("true"), model.Say("two"), model.Bash("true"), model.Repeat(times, piece),
	)}).Get("sessionId").Str
	client.Call(t, "dsh_continue_session", rig.Object{"sessionId": session, "prompt": "more"})
	whole := client.Call(t, "dsh_read_session", rig.Object{"sessionId": session, "limit": 0, "maxChars": 0})
	rig.Expect(t, whole, "messages.#", 6, "messages.3.text", strings.Repeat(piece, times))

	for _, mode := range []string{"tail", "head", "outline"} {
		var seqs []any
		for after, ended := any(0), false; !ended && len(seqs) < 10; {
			page := client.Call(t, "dsh_read_session", rig.Object{"sessionId": session, "mode": mode, "afterSeq": after, "limit": 1 + random.IntN(3)})
			seqs = append(seqs, page.Get("messages.#.seq").Value().([]any)...)
			after, ended = page.Get("window.nextAfterSeq").Value(), page.Get("window.reachedEnd").Bool()
		}
		rig.Expect(t, whole, "messages.#.seq", seqs)
	}

	for _, maxChars := range []any{nil, 9998} {
		var parts []string
		for offset := any(0); offset != nil && len(parts) < 10; {
			page := client.Call(t, "dsh_read_session", rig.Object{
				"sessionId": session, "seq": whole.Get("messages.3.seq").Int(), "offset": offset, "maxChars": maxChars,
			})
			parts, offset = append(parts, page.Get("messages.0.text").Str), page.Get("nextOffset").Value()
		}
		rig.Equal(t, len(parts) > 2, true)
		rig.Equal(t, strings.Join(parts, ""), strings.Repeat(piece, times))
	}
	past := client.Call(t, "dsh_read_session", rig.Object{"sessionId": session, "seq": whole.Get("messages.1.seq").Int(), "offset": 9})
	rig.Expect(t, past, "messages.0.text", "", "nextOffset", nil, "note", "offset 9 is past the message's 3 characters.")
}

func TestPagesOfTheSessionListJoinToTheWhole(t *testing.T) {
	t.Parallel()
	h, cwd, random := shared(t), rig.TempDir(t), rand.New(rand.NewPCG(2, 2))
	client, page := h.MCP(t), h.Page(t)
	var made []string
	for range 7 {
		made = append(made, page.NewSession(t, cwd))
	}
	var whole rig.Result
	rig.Await(t, "the sessions to be listed", func() bool {
		whole = client.Call(t, "dsh_list_sessions", rig.Object{"query": cwd, "limit": 200})
		return whole.Get("total").Int() == int64(len(made))
	})
	for range 10 {
		var ids []string
		for cursor := any(0); cursor != nil && len(ids) < 20; {
			listed := client.Call(t, "dsh_list_sessions", rig.Object{"query": cwd, "cursor": cursor, "limit": 1 + random.IntN(8)})
			rig.Equal(t, listed.Get("count").Int() > 0, true)
			for _, id := range listed.Get("sessions.#.sessionId").Array() {
				ids = append(ids, id.Str)
			}
			cursor = listed.Get("nextCursor").Value()
		}
		rig.Expect(t, whole, "sessions.#.sessionId", ids)
		rig.Equal(t, slices.Equal(slices.Sorted(slices.Values(ids)), slices.Sorted(slices.Values(made))), true)
	}
}
