package mirror

import (
	"testing"

	"dsh-mcp/cordis"
)

func TestTheListCorrectsALiveSessionsPresetUnlessTheFeedIsNewer(t *testing.T) {
	r := newRoster()
	for _, id := range []string{"earlier", "later"} {
		r.wake(cordis.Header{ID: id, AgentPreset: "first"}, false)
	}
	askedAt := r.version
	r.observe("later", &cordis.Event{Type: cordis.EventAgentPreset, Value: "third"})
	r.merge([]cordis.Session{
		{Header: cordis.Header{ID: "earlier", AgentPreset: "second"}, Live: true},
		{Header: cordis.Header{ID: "later", AgentPreset: "second"}, Live: true},
	}, askedAt)
	for id, want := range map[string]string{"earlier": "second", "later": "third"} {
		if got := r.members[id].AgentPreset; got != want {
			t.Errorf("%s has the preset %q, want %q", id, got, want)
		}
	}
}

func TestARowFollowsAMoveAndGainsItsPresetOnWaking(t *testing.T) {
	r := newRoster()
	r.wake(cordis.Header{ID: "listed", Cwd: "/first"}, false)
	r.merge([]cordis.Session{{Header: cordis.Header{ID: "listed", Cwd: "/second"}}, {Header: cordis.Header{ID: "heard", Cwd: "/first"}}}, r.version)
	r.wake(cordis.Header{ID: "heard", Cwd: "/first", AgentPreset: "minimal"}, false)
	r.observe("heard", &cordis.Event{Type: cordis.EventMoved, Value: "/second"})
	if listed, heard := r.members["listed"], r.members["heard"]; listed.Cwd != "/second" || heard.Cwd != "/second" || heard.AgentPreset != "minimal" {
		t.Errorf("the rows are %+v and %+v", listed.Header, heard.Header)
	}
}
