package store

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// Owner is the caller that a session belongs to. Its JSON form is a stored format.
type Owner struct {
	SessionID   string `json:"sessionId"`
	ID          string `json:"id"`
	Name        string `json:"name"`
	Version     string `json:"version,omitempty"`
	Since       int64  `json:"since"`
	Adopted     bool   `json:"adopted,omitempty"`
	Cwd         string `json:"cwd,omitempty"`
	AgentPreset string `json:"agentPreset,omitempty"`
	// CwdUnchosen means that nobody named the session's folder, so that no caller may write there.
	CwdUnchosen bool `json:"cwdUnchosen,omitempty"`
}

// ownerCache holds every owner, since lists ask for thousands at a time. An owner is never
// replaced, so only the rows after serial need reading.
type ownerCache struct {
	mu        sync.RWMutex
	bySession map[string]*Owner
	// names has each name that an owner has had.
	names  map[string]bool
	serial int64
}

// Owners is the owners as of a call to [Store.Owners], or later. They must not be changed.
type Owners struct{ cache *ownerCache }

// Owners returns the sessions' owners, those that other processes recorded too.
func (s *Store) Owners(ctx context.Context) (Owners, error) {
	cache := &s.owners
	cache.mu.Lock()
	defer cache.mu.Unlock()
	added, err := read[struct {
		Owner
		Serial int64 `json:"serial"`
	}](ctx, s, `SELECT json_set(doc, '$.serial', serial) FROM owners WHERE serial > ? ORDER BY serial`, cache.serial)
	if cache.bySession == nil {
		cache.bySession, cache.names = map[string]*Owner{}, map[string]bool{}
	}
	for _, row := range added {
		cache.bySession[row.SessionID], cache.serial = &row.Owner, row.Serial
		cache.names[row.Name] = true
	}
	return Owners{cache}, err
}

// Of returns a session's owner, or nil.
func (o Owners) Of(sessionID string) *Owner {
	o.cache.mu.RLock()
	defer o.cache.mu.RUnlock()
	return o.cache.bySession[sessionID]
}

// Names returns the owners' names, each once and in no order. It may have those of past owners too.
func (o Owners) Names() []string {
	o.cache.mu.RLock()
	defer o.cache.mu.RUnlock()
	return slices.Collect(maps.Keys(o.cache.names))
}

// Count returns how many sessions have an owner.
func (o Owners) Count() int {
	o.cache.mu.RLock()
	defer o.cache.mu.RUnlock()
	return len(o.cache.bySession)
}

// OwnedBy returns the records of one caller's sessions, in no order.
func (o Owners) OwnedBy(callerID string) []*Owner {
	o.cache.mu.RLock()
	defer o.cache.mu.RUnlock()
	var owned []*Owner
	for _, owner := range o.cache.bySession {
		if owner.ID == callerID {
			owned = append(owned, owner)
		}
	}
	return owned
}

// Claim gives a session an owner unless it has one, and returns the one that it then has.
func (t *Tx) Claim(owner *Owner) (Owner, error) {
	if err := t.put(owner, `INSERT OR IGNORE INTO owners (session_id, doc) VALUES (?, ?)`, owner.SessionID); err != nil {
		return Owner{}, err
	}
	current, _, err := first(records[Owner](t.ctx, t.tx, `SELECT doc FROM owners WHERE session_id = ?`, owner.SessionID))
	return current, err
}

// Disown undoes an adoption whose prompt the Harness refused.
func (s *Store) Disown(ctx context.Context, sessionID string) error {
	err := s.Write(ctx, func(t *Tx) error { return t.exec(`DELETE FROM owners WHERE session_id = ?`, sessionID) })
	if err == nil {
		s.owners.mu.Lock()
		defer s.owners.mu.Unlock()
		delete(s.owners.bySession, sessionID)
	}
	return err
}
