package store

import (
	"cmp"
	"context"
	"encoding/json"

	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
)

const runByID = `SELECT doc FROM runs WHERE id = ?`

func foundRun(id string, runs []run.Record, err error) (run.Record, error) {
	record, found, err := first(runs, err)
	if err == nil && !found {
		err = fault.New(fault.NotFound, "there is no run %q; check the id (old runs are pruned)", id)
	}
	return record, err
}

// Run returns a run, or fails with [fault.NotFound].
func (s *Store) Run(ctx context.Context, id string) (run.Record, error) {
	runs, err := recordsOf(s.readRuns(ctx, runByID, id))
	return foundRun(id, runs, err)
}

// Run is [Store.Run] inside a write.
func (t *Tx) Run(id string) (run.Record, error) {
	runs, err := recordsOf(wholeRuns(t.ctx, t.tx, runByID, id))
	return foundRun(id, runs, err)
}

// PutRun adds or replaces a run.
func (t *Tx) PutRun(record *run.Record) error {
	var finishedAt *int64
	var verdict run.Verdict
	if record.Outcome != nil {
		finishedAt, verdict = &record.Outcome.FinishedAt, record.Outcome.Verdict
	}
	var repository string
	if record.StartSnapshot != nil {
		repository = record.StartSnapshot.Root
	}
	doc, err := t.docOf(record)
	if err != nil {
		return err
	}
	return t.put(doc, `
		INSERT INTO runs (id, session_id, service_id, repository, started_at, finished_at, unsettled, written_at, caller_id, folder, verdict, doc)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET session_id = excluded.session_id, service_id = excluded.service_id,
			repository = excluded.repository, finished_at = excluded.finished_at, unsettled = excluded.unsettled,
			written_at = excluded.written_at, verdict = excluded.verdict, doc = excluded.doc`,
		record.ID, record.SessionID, record.ServiceID, repository, record.StartedAt, finishedAt,
		record.Outcome == nil || record.Lease.Open(), clock.NowMs(),
		record.CallerID, folderKey(cmp.Or(record.Folder, record.Cwd)), string(verdict))
}

// SetLease records how an ended run's lease stands.
func (t *Tx) SetLease(id string, lease *run.Lease) error {
	record, err := t.Run(id)
	if err != nil {
		return err
	}
	record.Lease = lease
	return t.PutRun(&record)
}

// DeleteRun removes a run that never sent its prompt, and frees its key.
func (t *Tx) DeleteRun(id string) error {
	if err := t.exec(`DELETE FROM operations WHERE run_id = ?`, id); err != nil {
		return err
	}
	return t.exec(`DELETE FROM runs WHERE id = ?`, id)
}

const unsettledOfSession = `SELECT doc FROM runs INDEXED BY runs_unsettled WHERE unsettled AND session_id = ? ORDER BY serial`

// Unsettled returns every run that is active or has an open lease, oldest first.
func (s *Store) Unsettled(ctx context.Context) ([]run.Record, error) {
	return recordsOf(s.readRuns(ctx, `SELECT doc FROM runs INDEXED BY runs_unsettled WHERE unsettled ORDER BY serial`))
}

// UnsettledIn is [Store.Unsettled] for one session.
func (s *Store) UnsettledIn(ctx context.Context, sessionID string) ([]run.Record, error) {
	return recordsOf(s.readRuns(ctx, unsettledOfSession, sessionID))
}

// UnsettledIn is [Store.UnsettledIn] inside a write.
func (t *Tx) UnsettledIn(sessionID string) ([]run.Record, error) {
	return recordsOf(wholeRuns(t.ctx, t.tx, unsettledOfSession, sessionID))
}

// RunsIn returns a session's newest runs, newest first; a negative limit returns all.
func (s *Store) RunsIn(ctx context.Context, sessionID string, limit int) ([]run.Record, error) {
	return recordsOf(s.readRuns(ctx, `SELECT doc FROM runs WHERE session_id = ? ORDER BY serial DESC LIMIT ?`, sessionID, limit))
}

// RunsEndingAt returns a session's runs whose last turn has that number, and those that are stored
// as unfinished, newest first.
func (s *Store) RunsEndingAt(ctx context.Context, sessionID string, turn int) ([]run.Record, error) {
	return recordsOf(s.readRuns(ctx, `SELECT doc FROM runs WHERE session_id = ?
		AND (finished_at IS NULL OR doc ->> '$.outcome.turn' = ?) ORDER BY serial DESC`, sessionID, turn))
}

// LastEnded returns the run of a session that ended last, if there is one.
func (s *Store) LastEnded(ctx context.Context, sessionID string) (run.Record, bool, error) {
	return first(recordsOf(s.readRuns(ctx, `SELECT doc FROM runs WHERE serial = (SELECT serial FROM runs
		WHERE session_id = ? AND finished_at IS NOT NULL ORDER BY finished_at DESC, serial DESC LIMIT 1)`, sessionID)))
}

// ListedRun is a run with its place in the order of all runs.
type ListedRun struct {
	run.Record
	Serial int64 `json:"serial,omitempty"`
}

// RunsAfter returns up to limit runs after the given serial, oldest first. A service id, if
// given, selects that service's.
func (s *Store) RunsAfter(ctx context.Context, serial int64, serviceID string, limit int) ([]ListedRun, error) {
	return s.readRuns(ctx, `SELECT json_set(doc, '$.serial', serial) FROM runs
		WHERE serial > ?1 AND session_id != '' AND (?2 = '' OR service_id = ?2) ORDER BY serial LIMIT ?3`,
		serial, serviceID, limit)
}

// Overlapping returns the other sessions whose runs could write to a repository between two times.
func (s *Store) Overlapping(ctx context.Context, repository, sessionID string, from, to int64) ([]string, error) {
	return read[string](ctx, s, `SELECT DISTINCT json_quote(session_id) FROM runs
		WHERE repository = ? AND repository != '' AND session_id != ? AND started_at < ?
		AND (finished_at IS NULL OR finished_at > ?)`, repository, sessionID, to, from)
}

// WorktreeSessions maps the path of each worktree that a run was given to that run's session.
func (s *Store) WorktreeSessions(ctx context.Context) (map[string]string, error) {
	pairs, err := read[[2]string](ctx, s,
		`SELECT json_array(doc ->> '$.worktree.path', session_id) FROM runs WHERE doc -> '$.worktree' IS NOT NULL`)
	sessions := make(map[string]string, len(pairs))
	for _, pair := range pairs {
		sessions[pair[0]] = pair[1]
	}
	return sessions, err
}

// Prune deletes the settled runs that were last written before a time, or that are not among the
// keep last written, with their operations. A keep of zero is no bound. The runs of spared sessions stay.
func (t *Tx) Prune(before int64, keep int, spared ...string) error {
	sessions, err := json.Marshal(append([]string{}, spared...))
	if err != nil {
		return err
	}
	// A run counts as no older than the start of any before it, in case the clock was set back.
	const old = `SELECT id FROM runs WHERE NOT unsettled AND session_id NOT IN (SELECT value FROM json_each(?3)) AND (written_at < ?1
		OR (?2 > 0 AND serial IN (SELECT serial FROM runs WHERE NOT unsettled
			ORDER BY max(written_at, max(started_at) OVER (ORDER BY serial)) DESC, serial DESC LIMIT -1 OFFSET ?2)))`
	if err := t.exec(`DELETE FROM operations WHERE run_id IN (`+old+`)
		OR (written_at < ?1 AND run_id NOT IN (SELECT id FROM runs))`, before, keep, string(sessions)); err != nil {
		return err
	}
	if err := t.exec(`DELETE FROM deciders WHERE written_at < ?`, before); err != nil {
		return err
	}
	if pruned, err := t.changed(`DELETE FROM runs WHERE id IN (`+old+`)`, before, keep, string(sessions)); err != nil || !pruned {
		return err
	}
	return t.exec(`DELETE FROM marks WHERE name = ?`, erasedMark)
}

// Counts says how much the store holds.
type Counts struct {
	Runs       int `json:"runs"`
	Operations int `json:"operations"`
	Services   int `json:"services"`
	OpenLeases int `json:"openLeases"`
}

// Counts counts the stored records.
func (s *Store) Counts(ctx context.Context) (Counts, error) {
	counts, _, err := first(read[Counts](ctx, s, `SELECT json_object(
		'runs', (SELECT count(*) FROM runs), 'operations', (SELECT count(*) FROM operations),
		'services', (SELECT count(*) FROM services),
		'openLeases', (SELECT count(*) FROM runs WHERE unsettled AND doc -> '$.lease' IS NOT NULL
			AND doc -> '$.lease.released' IS NULL))`))
	return counts, err
}
