package mirror

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// maxDepth bounds a walk up a subagent's ancestors, in case stored headers form a cycle.
const maxDepth = 32

// Row is one session of the list.
type Row struct {
	cordis.Session
	// RootID is the session that a subagent works for, and otherwise the session itself.
	RootID string
	// TitleRead means that an empty Title is the truth, rather than a gap in the Harness's cache.
	TitleRead bool
}

func (r *Row) titleUnknown() bool { return r.Title == "" && !r.TitleRead && !r.Blank }

type member struct {
	Row
	// heardAt is the time of the last sign of life, streaming included.
	heardAt int64
	// fedAt is when the feed last brought one, on the monotonic clock.
	fedAt time.Time
	// addedIn and editedIn are the roster's versions after the addition and after the last edit.
	addedIn, editedIn int64
	// entry is what each [List] has had since the version entrySince.
	entry      *Entry
	entrySince int64
}

// roster is the session list. The Harness's own costs about 1 ms a session on every call, so it
// is loaded once and then follows the feed.
type roster struct {
	members   map[string]*member
	subagents map[string][]string
	// arrivals has the members in the order added, and edited those that differ from the last [List].
	arrivals []*member
	edited   map[*member]bool
	version  int64
	changed  signal
	// loadedAt is zero while the list may lack cold sessions.
	loadedAt time.Time
	loadCost time.Duration
}

func newRoster() roster {
	// Versions start from the clock, so that one from before a restart differs from ours.
	return roster{
		members: map[string]*member{}, subagents: map[string][]string{}, edited: map[*member]bool{}, version: time.Now().UnixMilli(),
	}
}

// touch starts a new version, in which those members have changed.
func (r *roster) touch(changed ...*member) {
	for _, member := range changed {
		r.edited[member] = true
	}
	r.version++
	r.changed.fire()
}

func (r *roster) edit(id string, change func(*Row)) {
	member := r.members[id]
	if member == nil {
		return
	}
	before := member.Row
	change(&member.Row)
	if member.Row != before {
		r.touch(member)
		member.editedIn = r.version
	}
}

func (r *roster) add(header cordis.Header) {
	if r.members[header.ID] != nil {
		return
	}
	session := cordis.Session{Header: header, UpdatedAt: header.CreatedAt, Blank: header.SeedLength == 0}
	added := &member{Row: Row{Session: session}}
	// Subagents that came first now have another root.
	r.touch(append(r.descendants(header.ID), added)...)
	added.addedIn, added.editedIn = r.version, r.version
	r.members[header.ID], r.arrivals = added, append(r.arrivals, added)
	if header.Subagent {
		r.subagents[header.ParentID] = append(r.subagents[header.ParentID], header.ID)
	}
}

func (r *roster) remove(id string) {
	member := r.members[id]
	if member == nil || member.Live {
		return
	}
	r.touch(append(r.descendants(id), member)...)
	delete(r.members, id)
	if siblings, ok := r.subagents[member.ParentID]; ok {
		r.subagents[member.ParentID] = slices.DeleteFunc(siblings, func(sibling string) bool { return sibling == id })
	}
}

func (r *roster) wake(header cordis.Header, running bool) {
	r.add(header)
	r.edit(header.ID, func(row *Row) {
		// Later lines may list a session that is not live without its preset.
		row.Live, row.Running, row.AgentPreset = true, running, cmp.Or(row.AgentPreset, header.AgentPreset)
	})
}

// forget drops what only the feed could tell, and asks for a new load.
func (r *roster) forget() {
	for _, member := range r.members {
		member.Live, member.Running, member.TitleRead = false, false, false
		r.edited[member] = true
	}
	r.loadedAt = time.Time{}
	r.touch()
}

func (r *roster) observe(id string, event *cordis.Event) {
	if member := r.members[id]; member != nil {
		member.heardAt = max(member.heardAt, event.Time)
	}
	r.edit(id, func(row *Row) {
		switch {
		case event.Type == cordis.EventTurnStart:
			row.Blank = false
		case event.Type == cordis.EventTitle:
			row.Title, row.TitleRead = event.Value, true
		case event.Type == cordis.EventMoved:
			row.Cwd = event.Value
		case event.Type == cordis.EventAgentPreset:
			row.AgentPreset = event.Value
		case fold.IsPrompt(event):
			row.UpdatedAt = max(row.UpdatedAt, event.Time)
		}
	})
}

// merge takes in the Harness's list, which was asked for at version since. What the feed has
// said since then is newer.
func (r *roster) merge(listed []cordis.Session, since int64) {
	present := make(map[string]bool, len(listed))
	for _, session := range listed {
		present[session.ID] = true
		untouched := r.members[session.ID] != nil && r.members[session.ID].editedIn <= since
		r.add(session.Header)
		r.edit(session.ID, func(row *Row) {
			// Only for a live session does the list have the preset that was chosen after its creation.
			if session.Live && untouched {
				row.AgentPreset = session.AgentPreset
			}
			if untouched {
				row.Cwd = session.Cwd
			}
			newer := session.UpdatedAt > row.UpdatedAt
			if session.Title != "" && (newer || !row.TitleRead) {
				row.Title = session.Title
			}
			row.UpdatedAt = max(row.UpdatedAt, session.UpdatedAt)
			row.Blank = row.Blank && session.Blank
		})
	}
	for id, member := range r.members {
		if !present[id] && member.editedIn <= since {
			r.remove(id)
		}
	}
}

// lineage yields a session and then, for a subagent, each session above it.
func (r *roster) lineage(id string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for range maxDepth {
			member := r.members[id]
			if !yield(id) || member == nil || !member.Subagent || member.ParentID == "" {
				return
			}
			id = member.ParentID
		}
	}
}

// row returns a member's row, with its RootID.
func (r *roster) row(member *member) Row {
	row := member.Row
	for id := range r.lineage(row.ID) {
		row.RootID = id
	}
	return row
}

// descendants lists a session's subagents at every depth, parents first.
func (r *roster) descendants(id string) []*member {
	var found []*member
	for level, depth := []string{id}, 0; len(level) > 0 && depth < maxDepth; depth++ {
		var next []string
		for _, parent := range level {
			next = append(next, r.subagents[parent]...)
		}
		for _, child := range next {
			found = append(found, r.members[child])
		}
		level = next
	}
	return found
}
