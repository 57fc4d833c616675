package store

import "context"

// Done reports whether [Tx.FirstTime] has recorded a job.
func (s *Store) Done(ctx context.Context, job string) (bool, error) {
	_, found, err := first(read[bool](ctx, s, `SELECT 'true' FROM marks WHERE name = ?`, job))
	return found, err
}

// Operation is [Store.Operation] inside a write.
func (t *Tx) Operation(id string) (Operation, bool, error) {
	return first(records[Operation](t.ctx, t.tx, operationByID, id))
}
