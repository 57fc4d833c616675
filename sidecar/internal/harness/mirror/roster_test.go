package mirror

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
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

func TestEachListIsTheRosterAsItWasThen(t *testing.T) {
	random, r := rand.New(rand.NewPCG(1, 2)), New(nil, Hooks{})
	anyID := func() string { return fmt.Sprint("s", random.IntN(12)) }
	type moment struct {
		list *List
		rows map[string]Row
	}
	var moments []moment
	for range 300 {
		for range random.IntN(4) {
			switch id := anyID(); random.IntN(8) {
			case 0:
				r.roster.remove(id)
			case 1:
				r.roster.forget()
			case 2, 3:
				// A parent's id is the lower, so that there is no cycle.
				parent := anyID()
				r.roster.add(cordis.Header{ID: id, CreatedAt: random.Int64N(5), ParentID: parent, Subagent: parent < id})
			default:
				r.roster.edit(id, func(row *Row) { row.UpdatedAt, row.TitleRead = random.Int64N(5), true })
			}
		}
		rows := map[string]Row{}
		for id := range r.roster.members {
			rows[id], _ = r.Row(id)
		}
		moments = append(moments, moment{r.list(), rows})
		now, then := moments[len(moments)-1], moments[max(0, len(moments)-1-random.IntN(6))]
		listed, added := map[string]Row{}, now.list.AddedSince(then.list.Version)
		for _, entry := range then.list.Entries {
			listed[entry.ID] = entry.Row
		}
		if !maps.Equal(listed, then.rows) || len(listed) != len(then.list.Entries) || !slices.IsSortedFunc(then.list.Entries, NewestFirst) {
			t.Fatalf("the list has %v, want %v", listed, then.rows)
		}
		for range 10 {
			id := anyID()
			want, had := then.rows[id]
			if found := then.list.Find(id); (found != nil) != had || had && found.Row != want {
				t.Fatalf("%s is found as %v, want %v", id, found, want)
			}
			if _, has := now.rows[id]; has && !had && !slices.Contains(added, id) {
				t.Fatalf("%s is missing from the added %v", id, added)
			}
		}
	}
}
