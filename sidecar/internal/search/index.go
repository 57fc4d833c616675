package search

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"unicode"

	"github.com/gofrs/flock"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"dsh-mcp/sidecar/internal/base/sqlitefile"
)

// format changes with the schema and the tokens. Folding depends on the Unicode version.
const format = "3 unicode " + unicode.Version

const lockSuffix = ".lock"

// A message's id is its session's number followed by ordinalBits for its place in the session, so
// that a session is one range of ids, oldest first.
const ordinalBits = 32

const schema = `
CREATE TABLE format(name TEXT NOT NULL);
INSERT INTO format VALUES('` + format + `');
CREATE TABLE sessions(
	number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, revision TEXT NOT NULL,
	next_seq INTEGER NOT NULL, count INTEGER NOT NULL, digest BLOB, summary BLOB) STRICT;
CREATE TABLE messages(id INTEGER PRIMARY KEY, seq INTEGER NOT NULL, role TEXT NOT NULL, text BLOB) STRICT;
CREATE VIRTUAL TABLE trigrams USING fts5(tokens, content='', columnsize=0, tokenize='trigram case_sensitive 1');
CREATE VIRTUAL TABLE shortgrams USING fts5(tokens, content='', columnsize=0, tokenize='ascii', detail=none);
INSERT INTO trigrams(trigrams, rank) VALUES('secure-delete', 1);
INSERT INTO shortgrams(shortgrams, rank) VALUES('secure-delete', 1);`

var (
	errLocked = errors.New("another process is using the search index")
	errFormat = errors.New("the search index has another format")
)

// entry is what the index has of one session. The zero entry is a session that it lacks.
type entry struct {
	number int64
	// revision is "" unless the session was complete at that revision.
	revision string
	nextSeq  int64
	count    int
	// digest chains the messages, to tell a log that grew from one that was replaced.
	digest []byte
}

func (e entry) firstID() int64 { return e.number << ordinalBits }
func (e entry) endID() int64   { return e.firstID() + int64(e.count) }

// index is the open file. It is not safe for concurrent use.
type index struct {
	path string
	lock *flock.Flock
	db   *sql.DB
	// conn is the one connection, held so that a statement can run while another is being read.
	conn    *sql.Conn
	between *sql.Stmt
	entries map[string]entry
	// named has the id of the session with each number.
	named map[int64]string
}

// isDamage tells a file that is not what we wrote from a failure around it, such as a full disk.
func isDamage(err error) bool {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		if code := failure.Code() & 0xff; code == sqlite3.SQLITE_ERROR || code == sqlite3.SQLITE_CONSTRAINT {
			return true
		}
	}
	return sqlitefile.IsCorrupt(err) || errors.Is(err, errFormat)
}

// openIndex opens the index, starting it afresh if it is damaged or of another format.
func openIndex(ctx context.Context, path string) (*index, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	x := &index{path: path, lock: flock.New(path + lockSuffix)}
	if locked, err := x.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, errLocked
	}
	err := x.load(ctx)
	if isDamage(err) {
		if err = x.closeFile(true); err == nil {
			err = x.load(ctx)
		}
	}
	if err != nil {
		return nil, errors.Join(err, x.close(false))
	}
	return x, nil
}

func (x *index) load(ctx context.Context) (err error) {
	if x.db, err = sqlitefile.Open(x.path, "synchronous(NORMAL)", "secure_delete(ON)", "cache_size(-8192)"); err != nil {
		return err
	}
	if x.conn, err = x.db.Conn(ctx); err != nil {
		return err
	}
	if err := x.checkFormat(ctx); err != nil {
		return err
	}
	if x.between, err = x.conn.PrepareContext(ctx, "SELECT seq, role, text FROM messages WHERE id >= ? AND id < ? ORDER BY id"); err != nil {
		return err
	}
	rows, err := x.conn.QueryContext(ctx, "SELECT id, number, revision, next_seq, count, digest FROM sessions")
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	x.entries, x.named = map[string]entry{}, map[int64]string{}
	for rows.Next() {
		var id string
		var e entry
		if err := rows.Scan(&id, &e.number, &e.revision, &e.nextSeq, &e.count, &e.digest); err != nil {
			return errors.Join(errFormat, err)
		}
		x.remember(id, e)
	}
	return rows.Err()
}

func (x *index) checkFormat(ctx context.Context) error {
	var tables, matching int
	if err := x.conn.QueryRowContext(ctx, "SELECT count(*) FROM sqlite_schema").Scan(&tables); err != nil {
		return err
	}
	if tables == 0 {
		return x.transact(ctx, func(exec execFunc) { exec(schema) })
	}
	if err := x.conn.QueryRowContext(ctx, "SELECT count(*) FROM format WHERE name = ?", format).Scan(&matching); err != nil {
		return err
	}
	if matching != 1 {
		return errFormat
	}
	return nil
}

func (x *index) close(remove bool) error { return errors.Join(x.closeFile(remove), x.lock.Unlock()) }

func (x *index) closeFile(remove bool) error {
	var err error
	// SQLite keeps the file open for as long as it has a statement.
	if x.between != nil {
		err = x.between.Close()
	}
	if x.conn != nil {
		err = errors.Join(err, x.conn.Close())
	}
	if x.db != nil {
		err = errors.Join(err, x.db.Close())
	}
	x.between, x.conn, x.db = nil, nil, nil
	if remove {
		return sqlitefile.Remove(x.path)
	}
	return err
}

// eachMessage visits the messages with ids from first up to end, until visit returns false.
func (x *index) eachMessage(ctx context.Context, first, end int64, visit func(Message) bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Watching ctx would cost a goroutine for each of many tiny queries.
	rows, err := x.between.QueryContext(context.WithoutCancel(ctx), first, end)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var m Message
		var text sql.RawBytes
		if err := rows.Scan(&m.Seq, &m.Role, &text); err != nil {
			return errors.Join(errFormat, err)
		}
		if m.Text = string(text); !visit(m) {
			break
		}
	}
	return rows.Err()
}
