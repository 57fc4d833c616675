// Package store keeps what cannot be rebuilt from the Harness's logs: runs, operations, leases,
// owners, clients and client tokens. Several processes may share one store.
package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"dsh-mcp/sidecar/internal/fault"
)

// Store is one database. It is safe for concurrent use.
type Store struct {
	Path string
	// Warning, if set, says that a damaged database was set aside.
	Warning string
	// Refusal, if set, says why the database could not be opened for writing. What can be read of
	// it still can, and a later write tries again.
	Refusal error

	// replacing guards db against being closed under a reader.
	replacing sync.RWMutex
	db        *prepared
	// writing queues our own writers, which SQLite would make sleep and retry. It guards the rest.
	// Its holder may sleep in SQLite, and a wait for a mutex would stop the clock of a synctest bubble.
	writing chan struct{}
	// unwritable is Refusal as of the last try, which was at triedAt.
	unwritable error
	triedAt    time.Time
	holder     *holder
	owners     ownerCache
	closed     atomic.Bool
}

// Tx is a write in progress.
type Tx struct {
	ctx   context.Context //nolint:containedctx // It lives no longer than the call to Write.
	tx    preparedTx
	store *Store
}

// Write commits change, or nothing if it fails. The commit survives the death of any process;
// a power cut may undo it, so it is for what the Harness's log can tell again.
func (s *Store) Write(ctx context.Context, change func(*Tx) error) error {
	return s.write(ctx, false, change)
}

// WriteDurably is like Write, but the commit and all before it survive a power cut too.
func (s *Store) WriteDurably(ctx context.Context, change func(*Tx) error) error {
	return s.write(ctx, true, change)
}

func (s *Store) write(ctx context.Context, durable bool, change func(*Tx) error) (err error) {
	defer func() { err = s.explain(err) }()
	// A write is short, and one that a caller's leaving cut off would have an unknown fate.
	ctx = context.WithoutCancel(ctx)
	s.writing <- struct{}{}
	defer func() { <-s.writing }()
	if err := s.reopen(ctx); err != nil {
		return err
	}
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if durable {
		if _, err := conn.ExecContext(ctx, "PRAGMA synchronous = FULL"); err != nil {
			return err
		}
		// Should this fail, later commits are only slower.
		defer func() { _, _ = conn.ExecContext(ctx, "PRAGMA synchronous = NORMAL") }()
	}
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := change(&Tx{ctx: ctx, tx: preparedTx{tx, s.db}, store: s}); err != nil {
		return err
	}
	return tx.Commit()
}

// Check reports whether the store takes writes.
func (s *Store) Check(ctx context.Context) error {
	return s.WriteDurably(ctx, func(t *Tx) error {
		return t.exec(`INSERT OR REPLACE INTO marks (name, value) VALUES ('checked', hex(randomblob(8)))`)
	})
}

// explain words the database's own errors; a fault passes through.
func (s *Store) explain(err error) error {
	if _, isFault := errors.AsType[*fault.Error](err); err == nil || isFault || errors.Is(err, context.Canceled) {
		return err
	}
	if s.closed.Load() {
		return fault.New(fault.StoreFailed, "the sidecar is reloading or stopping; try again in a moment")
	}
	remedy := "free some disk space or make the file writable, then try again"
	switch {
	case isDamage(err):
		remedy = "restart the Harness, which sets the damaged file aside"
	case errors.Is(err, errNewer):
		remedy = "it is left untouched: upgrade the bundle"
	}
	return fault.New(fault.StoreFailed, "the run store %s cannot be used: %v; %s", s.Path, err, remedy)
}

func (t *Tx) exec(query string, args ...any) error {
	_, err := t.tx.ExecContext(t.ctx, query, args...)
	return err
}

func (t *Tx) changed(query string, args ...any) (bool, error) {
	result, err := t.tx.ExecContext(t.ctx, query, args...)
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

// put runs a statement whose last parameter is record, as JSON.
func (t *Tx) put(record any, query string, args ...any) error {
	doc, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return t.exec(query, append(args, string(doc))...)
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// records decodes the rows of a query whose one column is JSON.
func records[T any](ctx context.Context, db querier, query string, args ...any) ([]T, error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	var all []T
	for rows.Next() {
		var doc sql.RawBytes
		var record T
		if err := rows.Scan(&doc); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(doc, &record); err != nil {
			return nil, err
		}
		all = append(all, record)
	}
	return all, rows.Err()
}

// read is records outside a write.
func read[T any](ctx context.Context, s *Store, query string, args ...any) ([]T, error) {
	s.replacing.RLock()
	defer s.replacing.RUnlock()
	// A read is short, and a context that can end would cost it two goroutines.
	all, err := records[T](context.WithoutCancel(ctx), s.db, query, args...)
	return all, s.explain(err)
}

func first[T any](all []T, err error) (record T, found bool, _ error) {
	if len(all) == 0 {
		return record, false, err
	}
	return all[0], true, err
}
