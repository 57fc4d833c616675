package index

import (
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/history"
	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestTheListFollowsThePage(t *testing.T) {
	f := open(t)
	page, gate := f.Page(t), f.Gate(t)
	await := func(what, path, want string) {
		t.Helper()
		rig.Await(t, what, func() bool { return f.list().Get(path).String() == want })
	}
	older, newer := page.NewSession(t, f.Cwd), page.NewSession(t, f.Cwd)
	rig.Expect(t, f.list(), "sessions.0.sessionId", newer, rowOf(older)+".blank", true, rowOf(older)+".live", true)

	page.Prompt(t, older, model.Script(gate.Hold()))
	gate.Await(t)
	rig.Expect(t, f.list(), "sessions.0.sessionId", older, "sessions.0.running", true, "sessions.0.blank", false)
	gate.Release()
	await("the turn to end", "sessions.0.running", "false")
	await("the model's title", "sessions.0.title", model.Title)
	page.Call(t, "session.rename", rig.Object{"sessionId": older, "title": "Renamed by hand"})
	rig.Expect(t, f.list(), "sessions.0.title", "Renamed by hand")

	rig.Expect(t, f.list(), "sessions.#.sessionId", page.Call(t, "session.list", nil).Get("items.#.sessionId").Value())
}

func TestAListInUseNoticesSessionsAddedAndDeletedOnDisk(t *testing.T) {
	f := open(t)
	f.awaitIndex()
	session := stored(30, "From another Harness", "secret curlew", "Noted.")
	template.Write(t, []history.Session{session}, f.Harness)
	// The Harness's own list has no title for it, so this one is read from the log.
	rig.Await(t, "the session to be listed", func() bool { return f.list().Get(rowOf(session.ID)+".title").Str == session.Title })
	rig.Await(t, "its text to reach the index", func() bool { return strings.Contains(f.onDisk(), "secret curlew") })
	f.expectHits("curlew", prompt(session.ID))

	f.remove(session.ID)
	rig.Await(t, "the session to leave the list", func() bool { return !f.list().Get(rowOf(session.ID)).Exists() })
	f.expectHits("curlew")
	rig.Await(t, "its text to leave the index", func() bool { return !strings.Contains(f.onDisk(), "secret curlew") })
}
