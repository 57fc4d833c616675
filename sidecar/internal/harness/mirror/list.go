package mirror

import (
	"context"
	"slices"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// No event tells of a session that was deleted on disk or made by another Harness, so a list in
// use is loaded again: not before minListAge, and not so often that it takes over 1% of the time.
const (
	minListAge     = 5 * time.Second
	listAgePerCost = 100
)

// List returns every session.
func (r *Registry) List(ctx context.Context) (*List, error) {
	if err := r.Load(ctx); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// Asking during a load would have the stored logs scanned once more straight after it.
	if r.roster.due() && len(r.loading) == 0 {
		r.hooks.Outdated()
	}
	return r.list(), nil
}

func (r *roster) due() bool {
	return time.Since(r.loadedAt) > max(minListAge, listAgePerCost*r.loadCost)
}

// Load makes sure that the list has the cold sessions too.
func (r *Registry) Load(ctx context.Context) error {
	return r.load(ctx, func() bool { return r.roster.loadedAt.IsZero() })
}

// Reload is like Load, but also replaces a list that has grown old.
func (r *Registry) Reload(ctx context.Context) error { return r.load(ctx, r.roster.due) }

func (r *Registry) load(ctx context.Context, needed func() bool) error {
	var epoch int
	var since int64
	check := func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		epoch, since = r.epoch, r.roster.version
		return needed()
	}
	if !check() {
		return nil
	}
	select {
	case r.loading <- struct{}{}:
		defer func() { <-r.loading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if !check() {
		return nil
	}
	began := time.Now()
	listed, err := r.host.Sessions(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		r.roster.merge(listed, since)
	}
	// After a refused reload the old list stands, or every call would have the logs scanned again.
	if epoch == r.epoch && (err == nil || cordis.CodeOf(err) != "" && !r.roster.loadedAt.IsZero()) {
		r.roster.loadedAt, r.roster.loadCost = time.Now(), time.Since(began)
	}
	return err
}

// Row returns what is known of a session without asking the Harness.
func (r *Registry) Row(id string) (Row, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	member := r.roster.members[id]
	if member == nil {
		return Row{RootID: id}, false
	}
	return r.roster.row(member), true
}

// ListChanged returns the list's version, and a channel that closes when it next changes.
func (r *Registry) ListChanged() (int64, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.roster.version, r.roster.changed.wait()
}

// Subagents returns the ids of the subagents, at every depth, that may have worked for a session
// since the given time.
func (r *Registry) Subagents(ctx context.Context, id string, since int64) ([]string, error) {
	r.mu.Lock()
	timeline := r.timeline(id)
	witnessed := r.watchingSince < since && since <= clock.NowMs() && !timeline.SetBackAfter(0)
	// The list is a scan of every stored session, which a run's end should not wait for in vain.
	entry := r.logs[id]
	alone := entry != nil && entry.log != nil && !slices.ContainsFunc(entry.log.Turns, func(turn *fold.Turn) bool { return turn.MayHaveDelegated })
	r.mu.Unlock()
	if !witnessed && !alone {
		if err := r.Load(ctx); err != nil {
			return nil, err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var ids []string
	for _, member := range r.roster.descendants(id) {
		if !witnessed || member.Running || member.heardAt >= since {
			ids = append(ids, member.ID)
		}
	}
	return ids, nil
}

// RunningSubagents returns the ids of a session's subagents that are at work, parents first.
func (r *Registry) RunningSubagents(id string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var ids []string
	for _, member := range r.roster.descendants(id) {
		if member.Running {
			ids = append(ids, member.ID)
		}
	}
	return ids
}

// Read returns a session's events without keeping them, and corrects its row by them.
func (r *Registry) Read(ctx context.Context, query cordis.LogQuery) (cordis.Log, error) {
	read, err := r.host.Log(ctx, query)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		if cordis.CodeOf(err) == cordis.CodeSessionNotFound {
			r.roster.remove(query.SessionID)
		}
		return read, err
	}
	r.roster.add(read.Header)
	// For a live session, the feed may already have brought a newer title than this read.
	row := r.roster.members[read.Header.ID].Row
	keepTitle := row.Live && row.TitleRead
	for i := range read.Events {
		if event := &read.Events[i]; !keepTitle || event.Type != cordis.EventTitle {
			r.roster.observe(row.ID, event)
		}
	}
	if query.FromSeq == 0 {
		r.roster.edit(row.ID, func(row *Row) { row.TitleRead = true })
	}
	return read, nil
}

// Title returns a row's title, reading its log once if the Harness's list had none.
func (r *Registry) Title(ctx context.Context, row *Row) string {
	if !row.titleUnknown() {
		return row.Title
	}
	// An unreadable log costs this row its title, not the caller the list.
	if _, err := r.Read(ctx, cordis.LogQuery{SessionID: row.ID}); cordis.CodeOf(err) != "" {
		r.mu.Lock()
		r.roster.edit(row.ID, func(row *Row) { row.TitleRead = true })
		r.mu.Unlock()
	}
	current, _ := r.Row(row.ID)
	return current.Title
}

// BusyDirectories returns the working directories of the sessions that are running.
func (r *Registry) BusyDirectories() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var dirs []string
	for _, member := range r.roster.members {
		if member.Running {
			dirs = append(dirs, member.Cwd)
		}
	}
	return dirs
}
