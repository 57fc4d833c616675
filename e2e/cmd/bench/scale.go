package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/history"
	"dsh-mcp/e2e/internal/rig"
)

func tail(l *lab) []row {
	const shortTurns, longTurns, copies = 200, 2000, 5
	h := l.newHost(rig.Object{})
	short, long := l.corpus().sessions(copies, shortTurns), l.corpus().sessions(copies, longTurns)
	l.template().Write(l.t, slices.Concat(short, long), h.Harness)
	l.template().CacheTitles(l.t, slices.Concat(short, long), h.Harness)
	h.boot()
	h.awaitIndex(2 * copies)
	// Filling the index has left the logs in the Harness's memory.
	h.Stop(l.t)
	h.boot()
	h.awaitIndex(2 * copies)
	defer h.Stop(l.t)
	read := func(session history.Session) sampler {
		return h.call("dsh_read_session", rig.Object{"sessionId": session.ID}, func(result gjson.Result) bool {
			return int(result.Get("totalMessages").Int()) == 2*len(session.Turns) &&
				result.Get("messages.9.text").Str == session.Turns[len(session.Turns)-1].Answer
		})
	}
	readNext := func(unread []history.Session) sampler {
		return func() time.Duration {
			session := unread[0]
			unread = unread[1:]
			return read(session)()
		}
	}
	first := l.interleave(0, copies, readNext(long), readNext(short))
	again := l.interleave(2, 15, burst(20, read(long[0])), burst(20, read(short[0])))
	return []row{
		ratio("Tail of a 2,000-turn session", again[0], "200 turns", again[1], 1.5),
		ratio("The same, the first time that it is read from disk", first[0], "200 turns", first[1], 1.5),
	}
}

func listing(l *lab) []row {
	few, many := l.few(), l.many()
	page := func(pair *twins) sampler {
		return burst(20, pair.ours.call("dsh_list_sessions", rig.Object{}, func(result gjson.Result) bool {
			return int(result.Get("total").Int()) >= len(pair.sessions) && len(result.Get("sessions.#.title").Array()) == 20
		}))
	}
	ours := l.interleave(5, 21, page(many), page(few))
	native := l.interleave(0, 3, timed(func() {
		if listed := many.stock.page.Call(l.t, "session.list", nil).Get("items.#").Int(); listed < manySessions {
			l.t.Fatalf("session.list gave only %d sessions", listed)
		}
	}))
	faster := ratio("Page of dsh_list_sessions, at 2,000 sessions", ours[0], "native session.list", native[0], 1.0/50)
	return []row{faster, ratio("The same, against a tenth of the sessions", ours[0], "200 sessions", ours[1], 1.5)}
}

// queries are what is searched for: common, rare and absent text, in English and in Chinese.
var queries = []string{
	"the", "Idempotent", "the session is", "configuration of the plugin", "zebra crossing", "qz", "的", "死锁", "鲸", "会话日志",
}

func searching(l *lab) []row {
	pair := l.many()
	samplers := []sampler{burst(50, pair.ours.cheapCall())}
	for _, query := range queries {
		want := firstHits(pair.sessions, query)
		samplers = append(samplers, burst(5, pair.ours.call("dsh_search_sessions", rig.Object{"query": query}, func(result gjson.Result) bool {
			found := result.Get(`matches.#(where=="message")#.sessionId`).Array()
			return !result.Get("incomplete").Bool() && (len(found) == len(want) || result.Get("truncated").Bool()) &&
				slices.EqualFunc(found, want[:min(len(found), len(want))], func(got gjson.Result, id string) bool { return got.Str == id })
		})))
	}
	took := l.interleave(1, 9, samplers...)
	cheap, searches := took[0], took[1:]
	for i, query := range queries {
		l.t.Logf("        %8s  %s", duration(searches[i]), query)
	}
	name := fmt.Sprintf("Search of all messages at 2,000 sessions, slowest of %d queries", len(queries))
	return []row{ratio(name, slices.Max(searches), "cheap call", cheap, 20)}
}

// firstHits is a plain scan for what the search must find: a session's id for each of its first
// two matching messages, newest session first.
func firstHits(sessions []history.Session, query string) (ids []string) {
	for _, session := range slices.Backward(sessions) {
		hits := 0
		for _, turn := range session.Turns {
			for _, text := range []string{turn.Prompt, turn.Answer} {
				if hits < 2 && strings.Contains(strings.ToLower(text), strings.ToLower(query)) {
					ids, hits = append(ids, session.ID), hits+1
				}
			}
		}
	}
	return ids
}

func startAmongRuns(l *lab) []row {
	ours := func(h *host) sampler {
		return func() time.Duration {
			began := time.Now()
			run := h.mcp.Call(l.t, "dsh_run_prompt", rig.Object{"prompt": trivialPrompt, "cwd": h.Cwd, "wait": false})
			defer h.turnEnd(run.Get("sessionId").Str)
			return time.Since(began)
		}
	}
	native := func(h *host) sampler {
		return func() time.Duration {
			began := time.Now()
			defer h.turnEnd(h.startNatively(rig.Object{"cwd": h.Cwd}, trivialPrompt))
			return time.Since(began)
		}
	}
	few, many := l.few(), l.many()
	took := l.interleave(5, 41, ours(many.ours), native(many.stock), ours(few.ours), native(few.stock))
	return []row{{
		name:     "Starting a run among 2,000 stored runs, over 200",
		subject:  duration(took[0]) + " / " + duration(took[2]),
		baseline: "native " + duration(took[1]) + " / " + duration(took[3]),
		figure:   (took[0].Seconds() / took[2].Seconds()) / (took[1].Seconds() / took[3].Seconds()),
		limit:    1.1,
	}}
}
