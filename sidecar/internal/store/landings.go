package store

import (
	"context"
	"encoding/json"
	"io/fs"
)

// Landing is the last apply or undo of a run's change. Without one, the change is in the user's
// checkout if the run worked there, and otherwise not.
type Landing struct {
	RunID string `json:"runId"`
	// Applied is false after an undo.
	Applied bool  `json:"applied"`
	At      int64 `json:"at"`
	// Moves counts the applies and undos so far.
	Moves int `json:"moves"`
	// Partial means that the last apply left out files that conflicted.
	Partial bool `json:"partial,omitempty"`
	// Unfinished means that the last move, of either kind, did.
	Unfinished bool `json:"unfinished,omitempty"`
	// Permissions are those of the files that it deleted, to be given back with them.
	Permissions map[string]fs.FileMode `json:"permissions,omitempty"`
}

// PutLanding records an apply or an undo, unless the run has been pruned.
func (t *Tx) PutLanding(landing Landing) error {
	return t.put(landing, `INSERT OR REPLACE INTO landings (run_id, doc) SELECT id, ?2 FROM runs WHERE id = ?1`, landing.RunID)
}

// Landings returns, by run id, the landings of those runs that have one.
func (s *Store) Landings(ctx context.Context, runIDs []string) (map[string]Landing, error) {
	ids, err := json.Marshal(runIDs)
	if err != nil {
		return nil, err
	}
	found, err := read[Landing](ctx, s, `SELECT doc FROM landings WHERE run_id IN (SELECT value FROM json_each(?))`, string(ids))
	landings := make(map[string]Landing, len(found))
	for _, landing := range found {
		landings[landing.RunID] = landing
	}
	return landings, err
}
