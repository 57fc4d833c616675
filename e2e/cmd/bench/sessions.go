package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/history"
	"dsh-mcp/e2e/internal/rig"
)

// The defaults of dsh_list_sessions and dsh_search_sessions.
const pageSize, mostMatches, matchesPerSession = 20, 10, 2

// queries are what is searched for: common, rare and absent text, in English and in Chinese.
var queries = []string{
	"the", "Idempotent", "the session is", "configuration of the plugin", "zebra crossing", "qz", "的", "死锁", "鲸", "会话日志",
}

func listing(l *lab) []row {
	few, many := l.few(), l.many()
	ours := l.interleave(5, 21, many.ours.firstPage(many.sessions), few.ours.firstPage(few.sessions))
	native := l.interleave(0, 3, timed(func() {
		if listed := many.stock.page.Call(l.t, "session.list", nil).Get("items.#").Int(); listed < manySessions {
			l.t.Fatalf("session.list gave only %d sessions", listed)
		}
	}))
	return []row{
		ratio("Page of dsh_list_sessions, at 2,000 sessions", ours[0], "native session.list", native[0], 1.0/50),
		ratio("The same, against a tenth of the sessions", ours[0], "200 sessions", ours[1], 1.5),
	}
}

func searching(l *lab) []row {
	pair := l.many()
	samplers := []sampler{burst(50, pair.ours.cheapCall())}
	for _, query := range queries {
		samplers = append(samplers, pair.ours.search(pair.sessions, query))
	}
	took := l.interleave(1, 9, samplers...)
	cheap, searches := took[0], took[1:]
	for i, query := range queries {
		l.t.Logf("        %8s  %s", duration(searches[i]), query)
	}
	name := fmt.Sprintf("Search of all messages at 2,000 sessions, slowest of %d queries", len(queries))
	return []row{ratio(name, slices.Max(searches), "cheap call", cheap, 20)}
}

// firstPage samples the list of a Harness that has just those sessions.
func (h *host) firstPage(sessions []history.Session) sampler {
	var want []string
	for _, session := range slices.Backward(sessions[len(sessions)-pageSize:]) {
		want = append(want, session.ID+" "+session.Title)
	}
	return burst(20, h.call("dsh_list_sessions", rig.Object{}, func(result gjson.Result) bool {
		return int(result.Get("total").Int()) == len(sessions) && slices.Equal(describe(result.Get("sessions"), "title"), want)
	}))
}

// search samples one query on a Harness that has just those sessions.
func (h *host) search(sessions []history.Session, query string) sampler {
	want := scan(sessions, query)
	return burst(5, h.call("dsh_search_sessions", rig.Object{"query": query}, func(result gjson.Result) bool {
		return !result.Get("incomplete").Bool() && result.Get("truncated").Bool() == (len(want) > mostMatches) &&
			slices.Equal(describe(result.Get("matches"), "where"), want[:min(len(want), mostMatches)])
	}))
}

// describe returns the session's id and one field of each item.
func describe(items gjson.Result, field string) (described []string) {
	for _, item := range items.Array() {
		described = append(described, item.Get("sessionId").Str+" "+item.Get(field).Str)
	}
	return described
}

// scan is a plain search for what the real one must find, as far as to know if there is more.
func scan(sessions []history.Session, query string) (matches []string) {
	holds := func(text string) bool { return strings.Contains(strings.ToLower(text), strings.ToLower(query)) }
	for _, session := range slices.Backward(sessions) {
		if holds(session.Title) {
			matches = append(matches, session.ID+" title")
		}
		hits := 0
		for _, turn := range session.Turns {
			for _, text := range []string{turn.Prompt, turn.Answer} {
				if hits < matchesPerSession && holds(text) {
					matches, hits = append(matches, session.ID+" message"), hits+1
				}
			}
		}
		if len(matches) > mostMatches {
			break
		}
	}
	return matches
}
