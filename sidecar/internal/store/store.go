// Package store keeps what cannot be rebuilt from the Harness's logs: runs, operations, leases,
// owners, clients and client tokens. Several processes may share one store.
package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/sqlitefile"
)

// Store is one database. It is safe for concurrent use.
type Store struct {
	Path string
	// Warning, if set, says that a damaged database was set aside.
	Warning string
	// Refusal, if set, says why the database cannot be used. The store is then empty and takes
	// no writes, so that whatever only reads the Harness goes on working.
	Refusal error

	db *sql.DB
	// writing queues our own writers, which SQLite would make sleep and retry.
	writing sync.Mutex
	holder  *holder
	owners  ownerCache
}

var errDamaged = errors.New("the database is damaged")

// Open opens or creates the store at path. It fails only if there is no memory for an empty one.
func Open(ctx context.Context, path string) (*Store, error) {
	s := &Store{Path: path}
	err := s.open(ctx)
	if errors.Is(err, errDamaged) || sqlitefile.IsCorrupt(err) {
		var aside string
		if aside, err = sqlitefile.SetAside(path); err == nil {
			s.Warning = fmt.Sprintf("the run store was damaged and is now %s; a new one has begun. Sessions are unharmed, "+
				"but their owners, idempotency keys and client tokens are in the old file", aside)
			err = s.open(ctx)
		}
	}
	if err == nil {
		return s, nil
	}
	s.Refusal = fault.New(fault.StoreFailed, "the run store %s cannot be used, so no run can start: %v", path, err)
	if s.db, err = sql.Open("sqlite", ":memory:"); err != nil {
		return nil, err
	}
	s.db.SetMaxOpenConns(1)
	return s, migrate(ctx, s.db)
}

func (s *Store) open(ctx context.Context) (err error) {
	db, err := sqlitefile.Open(s.Path, "synchronous(NORMAL)", "cache_size(-1000)")
	if err != nil {
		return fmt.Errorf("%w; check its permissions and the free space, then restart the Harness", err)
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, db.Close())
		}
	}()
	db.SetMaxOpenConns(4)
	db.SetMaxIdleConns(4)
	if err := migrate(ctx, db); err != nil {
		return err
	}
	var verdict string
	if err := db.QueryRowContext(ctx, "PRAGMA quick_check(1)").Scan(&verdict); err != nil {
		return err
	}
	if verdict != "ok" {
		return errDamaged
	}
	s.db, s.holder = db, newHolder(s.Path)
	return nil
}

// Close closes the store, which lets another process take over its unfinished runs.
func (s *Store) Close() error {
	err := s.db.Close()
	if s.holder != nil {
		err = errors.Join(err, s.holder.release())
	}
	return err
}

// Tx is a write in progress.
type Tx struct {
	ctx   context.Context //nolint:containedctx // It lives no longer than the call to Write.
	tx    *sql.Tx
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
	if s.Refusal != nil {
		return s.Refusal
	}
	defer func() { err = s.explain(err) }()
	// A write is short, and one that a caller's leaving cut off would have an unknown fate.
	ctx = context.WithoutCancel(ctx)
	s.writing.Lock()
	defer s.writing.Unlock()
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
	if err := change(&Tx{ctx: ctx, tx: tx, store: s}); err != nil {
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

// FirstTime records that a one-off job, such as an import, is done, and reports whether it was
// not done before.
func (t *Tx) FirstTime(job string) (bool, error) {
	return t.changed(`INSERT OR IGNORE INTO marks (name, value) VALUES (?, 'done')`, job)
}

// explain words the database's own errors; a fault passes through.
func (s *Store) explain(err error) error {
	if _, isFault := errors.AsType[*fault.Error](err); err == nil || isFault || errors.Is(err, context.Canceled) {
		return err
	}
	remedy := "free some disk space or make the file writable, then try again"
	if sqlitefile.IsCorrupt(err) {
		remedy = "restart the Harness, which sets the damaged file aside"
	}
	return fault.New(fault.StoreFailed, "the run store %s failed: %v; %s", s.Path, err, remedy)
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
	all, err := records[T](ctx, s.db, query, args...)
	return all, s.explain(err)
}

func first[T any](all []T, err error) (record T, found bool, _ error) {
	if len(all) == 0 {
		return record, false, err
	}
	return all[0], true, err
}
