package store

import (
	"context"
	"database/sql"
	"fmt"
)

// migrations[n] takes a store from format n to n+1. A released entry never changes, and each
// format has a fixture in testdata. A row is a JSON document; its other columns are for look-up.
var migrations = []string{`
CREATE TABLE runs (
	serial      INTEGER PRIMARY KEY AUTOINCREMENT,
	id          TEXT NOT NULL UNIQUE,
	session_id  TEXT NOT NULL,
	service_id  TEXT NOT NULL,
	repository  TEXT NOT NULL,
	started_at  INTEGER NOT NULL,
	finished_at INTEGER,
	unsettled   INTEGER NOT NULL,
	written_at  INTEGER NOT NULL,
	doc         TEXT NOT NULL
);
CREATE INDEX runs_by_session ON runs (session_id, serial);
CREATE INDEX runs_by_repository ON runs (repository, finished_at) WHERE repository != '';
CREATE INDEX runs_unsettled ON runs (session_id) WHERE unsettled;

CREATE TABLE operations (
	id         TEXT PRIMARY KEY,
	run_id     TEXT NOT NULL,
	scope      TEXT NOT NULL,
	key        TEXT,
	written_at INTEGER NOT NULL,
	doc        TEXT NOT NULL,
	UNIQUE (scope, key)
);
CREATE INDEX operations_by_run ON operations (run_id);

CREATE TABLE owners (
	serial     INTEGER PRIMARY KEY AUTOINCREMENT,
	session_id TEXT NOT NULL UNIQUE,
	doc        TEXT NOT NULL
);
CREATE TABLE clients (id TEXT PRIMARY KEY, seen_at INTEGER NOT NULL, doc TEXT NOT NULL);
CREATE TABLE tokens (caller_id TEXT PRIMARY KEY, hash TEXT NOT NULL UNIQUE, doc TEXT NOT NULL);
CREATE TABLE services (serial INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, doc TEXT NOT NULL);
CREATE TABLE marks (name TEXT PRIMARY KEY, value TEXT NOT NULL);
`, `
-- A run gets a state, and its prompts become steps. Whatever is unfinished is judged by the log.
UPDATE runs SET doc = json_remove(json_set(doc,
	'$.state', CASE WHEN doc -> '$.outcome' IS NOT NULL THEN 'done' WHEN doc -> '$.prompts' IS NULL THEN 'preparing' ELSE 'queued' END,
	'$.prepared', json(iif(doc -> '$.prompts' IS NULL, 'false', 'true')),
	'$.jobGraceMs', 60000,
	'$.steps', json((SELECT json_group_array(json_object(
		'kind', CASE WHEN key = 0 THEN 'task' WHEN value ->> '$.repair' THEN 'repair' ELSE 'steer' END,
		'requestId', coalesce(value ->> '$.requestId', ''),
		'delivery', iif(key = 0, doc ->> '$.admission', 'unknown'),
		'confirmBy', max(1, coalesce(value ->> '$.doubtUntil', 0))) ORDER BY key)
		FROM json_each(coalesce(doc -> '$.prompts', '[{}]'))))),
	'$.prompts', '$.admission')
WHERE json_valid(doc);

CREATE TABLE landings (run_id TEXT PRIMARY KEY, doc TEXT NOT NULL);
CREATE TRIGGER landings_follow_runs AFTER DELETE ON runs BEGIN DELETE FROM landings WHERE run_id = old.id; END;

-- What the list of runs is filtered by. A session's later runs work in the worktree of its first.
ALTER TABLE runs ADD COLUMN caller_id TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN folder TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN verdict TEXT NOT NULL DEFAULT '';
UPDATE runs SET caller_id = coalesce(doc ->> '$.callerId', ''), verdict = coalesce(doc ->> '$.outcome.verdict', ''), folder = coalesce(
	(SELECT (first.doc ->> '$.worktree.repo') || substr(first.doc ->> '$.worktree.cwd', length(first.doc ->> '$.worktree.path') + 1)
		FROM runs AS first WHERE first.session_id = runs.session_id AND json_valid(first.doc) ORDER BY first.serial LIMIT 1),
	doc ->> '$.cwd', '')
WHERE json_valid(doc);
UPDATE runs SET folder = iif(folder LIKE '/%', rtrim(folder, '/') || '/', rtrim(folder, '\') || '\');
CREATE INDEX runs_by_verdict ON runs (verdict, started_at);
CREATE INDEX runs_by_folder ON runs (folder, verdict, started_at);
CREATE INDEX runs_by_caller ON runs (caller_id, folder, verdict, started_at);

CREATE TABLE answer_pieces (run_id TEXT NOT NULL, number INTEGER NOT NULL, text BLOB NOT NULL, PRIMARY KEY (run_id, number));
CREATE TRIGGER answer_pieces_follow_runs AFTER DELETE ON runs BEGIN DELETE FROM answer_pieces WHERE run_id = old.id; END;

CREATE TABLE deciders (
	session_id TEXT NOT NULL,
	request    TEXT NOT NULL,
	written_at INTEGER NOT NULL,
	doc        TEXT NOT NULL,
	PRIMARY KEY (session_id, request)
);
`}

type rowQuerier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func formatOf(ctx context.Context, db rowQuerier) (format int, err error) {
	if err := db.QueryRowContext(ctx, "PRAGMA user_version").Scan(&format); err != nil {
		return 0, err
	}
	if format < 0 || format > len(migrations) {
		return 0, fmt.Errorf("%w: it has format %d, and this one reads up to %d", errNewer, format, len(migrations))
	}
	return format, nil
}

func migrate(ctx context.Context, db *sql.DB) error {
	if format, err := formatOf(ctx, db); err != nil || format == len(migrations) {
		return err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	// Another process may have migrated while we waited for the lock.
	format, err := formatOf(ctx, tx)
	if err != nil {
		return err
	}
	for ; format < len(migrations); format++ {
		if _, err := tx.ExecContext(ctx, migrations[format]+fmt.Sprintf("PRAGMA user_version = %d;", format+1)); err != nil {
			return err
		}
	}
	return tx.Commit()
}
