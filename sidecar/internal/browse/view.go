package browse

import (
	"context"
	"slices"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/store"
)

// Filter selects sessions. Owner, a caller's id, overrides Mine.
type Filter struct {
	Mine            bool
	Owner           string
	IncludeArchived bool
}

// Listed is a session as a list shows it.
type Listed struct {
	mirror.Row
	Owner    *store.Owner
	Archived bool
}

// view is the sessions that one caller asked for and may see. It is a search.Sessions.
type view struct {
	list *mirror.List
	// rows are newest first. They may be the list's own, so are replaced and never changed.
	rows    []*mirror.Entry
	ownerID string
	owners  store.Owners
	// archived is nil where the Harness has no archive.
	archived      map[string]bool
	archivedTotal int
}

// visibleSessions is the one way to the session list, so that no listing can miss the ownership rule.
func (b *Browser) visibleSessions(ctx context.Context, caller access.Caller, filter Filter) (*view, error) {
	ownerID, err := b.ownerFilter(caller, filter)
	if err != nil {
		return nil, err
	}
	// A reply comes after the events that preceded it, so the list that is taken next has them all.
	archivedIDs, err := b.Host.Archived(ctx)
	if fault.UnlessRefused(err) != nil {
		return nil, err
	}
	v := &view{ownerID: ownerID}
	if err == nil {
		v.archived = make(map[string]bool, len(archivedIDs))
	}
	if v.list, err = b.Mirror.List(ctx); err != nil {
		return nil, err
	}
	if v.owners, err = b.Store.Owners(ctx); err != nil {
		return nil, err
	}
	var archived []*mirror.Entry
	for _, id := range archivedIDs {
		if row := v.list.Find(id); row != nil && !v.archived[id] && (!b.Auth.Confined(caller) || v.owns(row)) {
			v.archived[id], archived = true, append(archived, row)
		}
	}
	v.rows, v.archivedTotal = v.list.Entries, len(archived)
	if !filter.IncludeArchived {
		v.rows = mirror.Without(v.rows, archived)
	}
	if ownerID != "" {
		v.keep(v.owns)
	}
	return v, nil
}

// ownerFilter returns the owner whose sessions a listing is limited to, or "" for anybody's.
func (b *Browser) ownerFilter(caller access.Caller, filter Filter) (string, error) {
	wanted := ""
	if filter.Owner != "" {
		wanted = access.IDFor(filter.Owner)
	} else if filter.Mine || b.Auth.Confined(caller) {
		wanted = caller.ID
	}
	if b.Auth.Confined(caller) && wanted != caller.ID {
		return "", fault.New(fault.Forbidden, "owner %q is another caller, and you (%s) reach only your own sessions "+
			"(restrictToOwner, or a client token); leave owner out", filter.Owner, caller.ID)
	}
	return wanted, nil
}

// owns reports whether a session belongs to the owner that the view is limited to.
func (v *view) owns(row *mirror.Entry) bool {
	owner := v.owners.Of(row.RootID)
	return owner != nil && owner.ID == v.ownerID
}

func (v *view) keep(wanted func(*mirror.Entry) bool) {
	var kept []*mirror.Entry
	for _, row := range v.rows {
		if wanted(row) {
			kept = append(kept, row)
		}
	}
	v.rows = kept
}

// keepNamed keeps the sessions with those ids, and returns the ids that the view lacks.
func (v *view) keepNamed(ids []string) (unknown []string) {
	var kept []*mirror.Entry
	for _, id := range ids {
		if place, found := v.PlaceOf(id); found {
			kept = append(kept, v.rows[place])
		} else {
			unknown = append(unknown, id)
		}
	}
	slices.SortFunc(kept, mirror.NewestFirst)
	v.rows = slices.Compact(kept)
	return unknown
}

func (v *view) Len() int                          { return len(v.rows) }
func (v *view) At(place int) string               { return v.rows[place].ID }
func (v *view) AddedSince(version int64) []string { return v.list.AddedSince(version) }

func (v *view) PlaceOf(id string) (int, bool) {
	row := v.list.Find(id)
	if row == nil {
		return 0, false
	}
	return slices.BinarySearchFunc(v.rows, row, mirror.NewestFirst)
}

func (v *view) listed(row *mirror.Entry) Listed {
	return Listed{Row: row.Row, Owner: v.owners.Of(row.RootID), Archived: v.archived[row.ID]}
}

// titled is listed, with the title read from the log where the Harness's list had none.
func (b *Browser) titled(ctx context.Context, v *view, row *mirror.Entry) Listed {
	listed := v.listed(row)
	listed.Title = b.Mirror.Title(ctx, &row.Row)
	return listed
}
