package index

import (
	"os"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/history"
	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// expectThePast holds the index and the scan to the same answers.
func (f fixture) expectThePast() {
	f.t.Helper()
	plain, chinese, operators, operands, letters := past[0].ID, past[1].ID, past[2].ID, past[3].ID, past[4].ID
	for query, want := range map[string][]string{
		"walrus":            {prompt(plain), answer(plain)},
		"ALRUS WA":          {answer(plain)},
		"walruses":          nil,
		"锁":                 {answer(chinese)},
		"索引":                {prompt(chinese), answer(chinese)},
		"据库":                {prompt(chinese)},
		"数据库的索引":            {prompt(chinese)},
		"库索":                nil,
		"üNÏ":               {prompt(letters)},
		"οδος":              {prompt(letters)},
		"😀":                 {prompt(letters)},
		"one\nline":         {answer(letters)},
		"alpha":             {prompt(operands), prompt(operators)},
		`"alpha"`:           {prompt(operators)},
		`" OR beta*`:        {prompt(operators)},
		"alpha OR walrus":   nil,
		"gam*":              nil,
		"NEAR(gamma delta)": {prompt(operators)},
		"col:value":         {answer(operators)},
		"^start -minus":     {answer(operators)},
		"100%":              {answer(operators)},
		"a_b":               {answer(operators)},
		"it's":              {answer(operators)},
		`\d+`:               {answer(operators)},
		`"`:                 {prompt(operators)},
		"*":                 {prompt(operators)},
	} {
		f.expectHits(query, want...)
	}
}

func TestTheIndexFillsInTheBackgroundAndResultsSayUntilThen(t *testing.T) {
	f := open(t)
	var release func()
	f.whileOff(func() {
		for _, file := range f.indexFiles() {
			rig.Must(t, os.Remove(file))
		}
		release = f.holdReads()
	})
	early := f.search("walrus")
	rig.Expect(t, early, "incomplete", true, "matchCount", 0)
	rig.Contains(t, early.Get("note").Str, "The index is incomplete", "Try again")
	byTitle := f.call("dsh_search_sessions", rig.Object{"query": "迁移", "scope": "title"})
	rig.Expect(t, byTitle, "matches.#.sessionId", []string{past[1].ID}, "incomplete", nil)

	release()
	f.awaitIndex()
	f.holdReads()
	f.expectThePast()
	listed := f.list()
	for _, session := range past {
		rig.Expect(t, listed, rowOf(session.ID)+".live", false)
		// The Harness itself can cancel only what it has resumed.
		rig.Expect(t, f.Page(t).Try(t, "session.cancel", rig.Object{"sessionId": session.ID}), "error.code", "session-not-found")
	}
}

func TestTheIndexHoldsPromptsAndIsPrivate(t *testing.T) {
	f := open(t)
	f.awaitIndex()
	if !strings.Contains(f.onDisk(), past[0].Turns[0].Prompt) {
		t.Error("the index lacks a prompt's text")
	}
	for _, file := range f.indexFiles() {
		info, err := os.Stat(file)
		rig.Must(t, err)
		if mode := info.Mode().Perm(); mode != 0o600 {
			t.Errorf("%s has mode %o", file, mode)
		}
	}
}

func TestAPageSessionIsFoundAtOnceAndThenIndexed(t *testing.T) {
	f := open(t)
	f.awaitIndex()
	page := f.Page(t)
	id := page.NewSession(t, t.TempDir())
	page.Prompt(t, id, model.Prompt("count the pelicans", model.Say("Seven pelicans.")))
	page.AwaitTurn(t, id, 1)
	f.expectHits("pelicans", prompt(id), answer(id))
	page.Prompt(t, id, model.Prompt("and the herons?", model.Say("No herons.")))
	page.AwaitTurn(t, id, 2)
	f.expectHits("no herons", answer(id))

	rig.Await(t, "the answer to reach the index's file", func() bool { return strings.Contains(f.onDisk(), "No herons.") })
	f.expectHits("pelicans", prompt(id), answer(id))
	seq := f.search("no herons").Get("matches.0.seq").Int()
	rig.Expect(t, f.call("dsh_read_session", rig.Object{"sessionId": id, "seq": seq}), "messages.0.text", "No herons.")
}

func TestWhatChangedWhileWeWereOffIsCaughtUp(t *testing.T) {
	f := open(t)
	grown := stored(10, "Grown", "first ibis", "Noted.")
	replaced, deleted := stored(11, "Replaced", "old egret", "Noted."), stored(12, "Deleted", "secret plover", "Noted.")
	f.whileOff(func() { template.Write(t, []history.Session{grown, replaced, deleted}, f.Harness) })
	f.awaitIndex()
	f.expectHits("secret plover", prompt(deleted.ID))

	var added string
	f.whileOff(func() {
		page := f.Page(t)
		added = page.NewSession(t, t.TempDir())
		page.Prompt(t, added, "new avocet")
		page.AwaitTurn(t, added, 1)
		page.Prompt(t, grown.ID, "second ibis")
		page.AwaitTurn(t, grown.ID, 2)
		replaced.Turns[0].Prompt = "new egret"
		template.Write(t, []history.Session{replaced}, f.Harness)
		f.remove(deleted.ID)
	})
	expect := func() {
		t.Helper()
		f.expectHits("avocet", prompt(added))
		f.expectHits("ibis", prompt(grown.ID), prompt(grown.ID))
		f.expectHits("new egret", prompt(replaced.ID))
		f.expectHits("old egret")
		f.expectHits("plover")
	}
	expect()
	f.awaitIndex()
	f.holdReads()
	expect()
	rig.Expect(t, f.list(), "sessions.0.sessionId", grown.ID, "sessions.1.sessionId", added, rowOf(deleted.ID), nil)
	rig.Await(t, "the lost text to leave the index's files", func() bool {
		content := f.onDisk()
		return !strings.Contains(content, "secret plover") && !strings.Contains(content, "old egret")
	})
}

func TestARestartReadsNoUnchangedLog(t *testing.T) {
	f := open(t)
	f.awaitIndex()
	f.whileOff(func() { f.holdReads() })
	rig.Await(t, "the stored index to be taken up", func() bool {
		return f.call("dsh_search_sessions", rig.Object{"query": "walrus", "sessionIds": []string{past[0].ID}}).Get("matchCount").Int() == 2
	})
}

func TestADamagedLogIsNamedAndHidesNoOther(t *testing.T) {
	f := open(t)
	damaged := stored(20, "Damaged", "walrus", "walrus")
	f.whileOff(func() {
		template.Write(t, []history.Session{damaged}, f.Harness)
		history.Damage(t, history.Dir(t, f.Harness, damaged.ID))
	})
	result := f.search("walrus")
	rig.Expect(t, result, "incomplete", true, "matches.#.sessionId", []string{past[0].ID, past[0].ID})
	rig.Contains(t, result.Get("note").Str, "could not read", damaged.ID)
	rig.Lacks(t, result.Get("note").Str, "Try again")
	rig.Contains(t, f.call("dsh_list_requests", nil).Get("note").Str, "could not read", damaged.ID)

	f.remove(damaged.ID)
	f.expectHits("walrus", prompt(past[0].ID), answer(past[0].ID))
}

func TestWithoutTheIndexItsFilesGoAndSearchesScan(t *testing.T) {
	f := open(t)
	f.awaitIndex()
	f.Reconfigure(t, rig.Object{"searchIndex": false})
	f.expectThePast()
	rig.Expect(t, f.health(), "index.indexed", false)
	if files := f.indexFiles(); len(files) > 0 {
		t.Errorf("still there: %v", files)
	}

	f.Reconfigure(t, nil)
	f.awaitIndex()
	f.holdReads()
	f.expectHits("锁", answer(past[1].ID))
}
