package main

import (
	"slices"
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
