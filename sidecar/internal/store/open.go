package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"dsh-mcp/sidecar/internal/base/sqlitefile"
)

// reopenEach bounds how often writes try again to open a store that would not.
const reopenEach = time.Second

var (
	errDamaged = errors.New("it is damaged")
	errNewer   = errors.New("a newer dsh-mcp wrote it")
)

func isDamage(err error) bool { return errors.Is(err, errDamaged) || sqlitefile.IsCorrupt(err) }

// Open opens or creates the store at path. It fails only if there is no memory for an empty one.
func Open(ctx context.Context, path string) (*Store, error) {
	// A check that was cut short would pass for a store that cannot be used.
	ctx = context.WithoutCancel(ctx)
	s := &Store{Path: path, writing: make(chan struct{}, 1), holder: newHolder(path)}
	db, err := openWritable(ctx, path)
	if isDamage(err) {
		var aside string
		if aside, err = sqlitefile.SetAside(path); err == nil {
			s.Warning = fmt.Sprintf("the run store was damaged and is now %s; a new one has begun. Sessions are unharmed, "+
				"but their owners, idempotency keys and client tokens are in the old file", aside)
			db, err = openWritable(ctx, path)
		}
	}
	if err := s.use(ctx, db, err); err != nil {
		return nil, err
	}
	s.Refusal = s.unwritable
	return s, nil
}

// use takes the result of openWritable, and falls back on what can still be read.
func (s *Store) use(ctx context.Context, db *sql.DB, failure error) (err error) {
	s.unwritable, s.triedAt = s.explain(failure), time.Now()
	if failure != nil {
		if db, err = openReadable(ctx, s.Path); err != nil {
			return err
		}
	}
	s.db = &prepared{DB: db}
	return nil
}

// reopen reports why the store takes no writes, unless the cause has passed.
func (s *Store) reopen(ctx context.Context) error {
	if s.unwritable == nil || time.Since(s.triedAt) < reopenEach {
		return s.unwritable
	}
	s.replacing.Lock()
	defer s.replacing.Unlock()
	// Connections of one process share the journal's index, so a read-only one must go first.
	_ = s.db.Close()
	db, err := openWritable(ctx, s.Path)
	if err := s.use(ctx, db, err); err != nil {
		return err
	}
	return s.unwritable
}

func openWritable(ctx context.Context, path string) (*sql.DB, error) {
	// Any other failure to read it, such as that it is not there yet, is for the real open to judge.
	if err := inspect(ctx, path); isDamage(err) || errors.Is(err, errNewer) {
		return nil, err
	}
	db, err := sqlitefile.Open(path, "synchronous(NORMAL)", "secure_delete(ON)", "cache_size(-1000)")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(4)
	db.SetMaxIdleConns(4)
	if err = migrate(ctx, db); err == nil {
		// SQLite opens a file that it may not write without a word.
		_, err = db.ExecContext(ctx, "DELETE FROM marks WHERE false")
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// garbled finds what SQLite's own check cannot, in the records that every call depends on.
const garbled = `SELECT EXISTS (SELECT 1 FROM (
	SELECT doc FROM runs WHERE unsettled UNION ALL SELECT doc FROM owners UNION ALL SELECT doc FROM clients
	UNION ALL SELECT doc FROM tokens UNION ALL SELECT doc FROM services) WHERE NOT json_valid(doc))`

// inspect looks for damage and for a newer format, and changes nothing.
func inspect(ctx context.Context, path string) error {
	db, err := sqlitefile.OpenReadOnly(path)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	format, err := formatOf(ctx, db)
	if err != nil || format == 0 {
		return err
	}
	var verdict string
	var isGarbled bool
	if err = db.QueryRowContext(ctx, "PRAGMA quick_check(1)").Scan(&verdict); err == nil && verdict == "ok" {
		err = db.QueryRowContext(ctx, garbled).Scan(&isGarbled)
	}
	if err == nil && (verdict != "ok" || isGarbled) {
		return errDamaged
	}
	return err
}

// openReadable returns the store for reading if that can be done, and else an empty one.
func openReadable(ctx context.Context, path string) (*sql.DB, error) {
	if db, err := sqlitefile.OpenReadOnly(path); err == nil {
		if format, _ := formatOf(ctx, db); format == len(migrations) {
			db.SetMaxOpenConns(1)
			return db, nil
		}
		_ = db.Close()
	}
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	return db, migrate(ctx, db)
}

// Close closes the store, which lets another process take over its unfinished runs.
func (s *Store) Close() error {
	s.writing <- struct{}{}
	defer func() { <-s.writing }()
	// A late write must fail, not open the store again.
	s.unwritable = nil
	s.closed.Store(true)
	return errors.Join(s.db.Close(), s.holder.release())
}
