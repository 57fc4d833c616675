package mirror

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"sync"

	"dsh-mcp/sidecar/internal/base/textmatch"
)

// Entry is a row as a [List] has it.
type Entry struct {
	Row
	sketch textmatch.Sketch
}

func newEntry(row Row) *Entry {
	if row.titleUnknown() {
		return &Entry{row, textmatch.SketchOfAnything()}
	}
	return &Entry{row, textmatch.SketchOf(row.Title, row.Cwd, row.ID)}
}

// MayContain is false only if the title, directory and id all lack the query's text.
func (e *Entry) MayContain(query *textmatch.Sketch) bool {
	return e.sketch.MayContain(query)
}

// NewestFirst is the order of a [List].
func NewestFirst(a, b *Entry) int {
	if a.UpdatedAt == b.UpdatedAt {
		return cmp.Compare(a.ID, b.ID)
	}
	return cmp.Compare(b.UpdatedAt, a.UpdatedAt)
}

// List is every session at one moment. It is shared, and none of it may be changed.
type List struct {
	// Entries are newest first.
	Entries []*Entry
	// Version grows with each change.
	Version int64

	registry *Registry
	byID     func() map[string]*Entry
}

// Find returns a session's entry, or nil.
func (l *List) Find(id string) *Entry {
	l.registry.mu.Lock()
	member, current := l.registry.roster.members[id], l.registry.roster.version == l.Version
	var entry *Entry
	if member != nil && member.entry != nil && member.entrySince <= l.Version {
		entry = member.entry
	}
	l.registry.mu.Unlock()
	if entry == nil && !current {
		return l.byID()[id]
	}
	return entry
}

// AddedSince returns the ids of the sessions that the list of that version lacked. It may name
// some that are newer than this list too.
func (l *List) AddedSince(version int64) []string {
	l.registry.mu.Lock()
	defer l.registry.mu.Unlock()
	arrivals := l.registry.roster.arrivals
	var ids []string
	for _, member := range arrivals[sort.Search(len(arrivals), func(i int) bool { return arrivals[i].addedIn > version }):] {
		ids = append(ids, member.ID)
	}
	return ids
}

// list returns the current list. It needs mu.
func (r *Registry) list() *List {
	if r.listed.Version != r.roster.version {
		entries := r.roster.reorder(r.listed.Entries)
		r.listed = &List{Entries: entries, Version: r.roster.version, registry: r, byID: sync.OnceValue(func() map[string]*Entry {
			byID := make(map[string]*Entry, len(entries))
			for _, entry := range entries {
				byID[entry.ID] = entry
			}
			return byID
		})}
	}
	return r.listed
}

// reorder returns a copy of the last list's entries, with those of the edited members made anew
// and in their places. It looks at no other entry, but to find those places.
func (r *roster) reorder(last []*Entry) []*Entry {
	var stale, fresh []*Entry
	anyRemoved := false
	// Entries that are made in order lie in order, where a search goes through them faster.
	for _, member := range slices.SortedFunc(maps.Keys(r.edited), func(a, b *member) int { return cmp.Compare(b.UpdatedAt, a.UpdatedAt) }) {
		if member.entry != nil {
			stale = append(stale, member.entry)
		}
		if r.members[member.ID] != member {
			anyRemoved = true
			continue
		}
		member.entry, member.entrySince = newEntry(r.row(member)), r.version
		fresh = append(fresh, member.entry)
	}
	r.edited = map[*member]bool{}
	if anyRemoved {
		r.arrivals = slices.DeleteFunc(r.arrivals, func(m *member) bool { return r.members[m.ID] != m })
	}
	return with(Without(last, stale), fresh)
}

// Without returns entries, which are newest first, less some of them. It sorts unwanted.
func Without(entries, unwanted []*Entry) []*Entry {
	if len(unwanted) == 0 {
		return entries
	}
	slices.SortFunc(unwanted, NewestFirst)
	kept := make([]*Entry, 0, len(entries))
	for _, entry := range unwanted {
		if at, found := slices.BinarySearchFunc(entries, entry, NewestFirst); found {
			kept, entries = append(kept, entries[:at]...), entries[at+1:]
		}
	}
	return append(kept, entries...)
}

// with is the reverse of [Without].
func with(entries, added []*Entry) []*Entry {
	slices.SortFunc(added, NewestFirst)
	all := make([]*Entry, 0, len(entries)+len(added))
	for _, entry := range added {
		at, _ := slices.BinarySearchFunc(entries, entry, NewestFirst)
		all, entries = append(append(all, entries[:at]...), entry), entries[at:]
	}
	return append(all, entries...)
}
