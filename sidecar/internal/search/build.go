package search

import (
	"context"
	"errors"
	"iter"
)

// Whole is a session with all of its log.
type Whole struct {
	ID string
	Listed
	Log
}

// Build writes the index that [Searcher.Run] would come to, in one transaction and without resting.
// Benchmarks use it.
func Build(ctx context.Context, path string, sessions iter.Seq[Whole]) error {
	x, err := openIndex(ctx, path)
	if err != nil {
		return err
	}
	// A journal would hold the whole index a second time.
	if _, err = x.conn.ExecContext(ctx, "PRAGMA journal_mode = OFF"); err == nil {
		err = x.transact(ctx, func(exec execFunc) {
			for session := range sessions {
				x.remember(session.ID, x.insert(exec, session.ID, session.Log, session.Listed))
			}
		})
	}
	return errors.Join(err, x.close(err != nil))
}
