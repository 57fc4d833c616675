package store

import "context"

// Done reports whether [Tx.FirstTime] has recorded a job.
func (s *Store) Done(ctx context.Context, job string) (bool, error) {
	_, found, err := first(read[bool](ctx, s, `SELECT 'true' FROM marks WHERE name = ?`, job))
	return found, err
}

// FirstTime records that a one-off job, such as an import, is done, and reports whether it was
// not done before.
func (t *Tx) FirstTime(job string) (bool, error) {
	return t.changed(`INSERT OR IGNORE INTO marks (name, value) VALUES (?, 'done')`, job)
}
