package store

import "context"

// erasedMark is there while the files hold nothing of a pruned run. A store of format 1 lacks it.
const erasedMark = "erased"

// ErasePruned rebuilds the database if runs have been pruned since it last did. Overwriting their
// rows is not enough: a row that has moved between pages may have left a copy.
func (s *Store) ErasePruned(ctx context.Context) (err error) {
	defer func() { err = s.explain(err) }()
	s.writing <- struct{}{}
	defer func() { <-s.writing }()
	if err := s.reopen(ctx); err != nil {
		return err
	}
	// A store that never had a run has nothing to erase.
	due, err := records[int](ctx, s.db, `SELECT 1 FROM sqlite_sequence WHERE name = 'runs' AND ? NOT IN (SELECT name FROM marks)`, erasedMark)
	if err == nil && len(due) > 0 {
		_, err = s.db.ExecContext(ctx, `VACUUM; INSERT OR IGNORE INTO marks (name, value) VALUES (?, 'done')`, erasedMark)
	}
	if err == nil {
		// The write-ahead log still has the pages as they were.
		_, err = s.db.ExecContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`)
	}
	return err
}
