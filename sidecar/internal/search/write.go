package search

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"time"
)

// execFunc runs a statement, unless an earlier one in the transaction has failed.
type execFunc func(statement string, args ...any)

func (x *index) transact(ctx context.Context, write func(execFunc)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// A cancelled transaction would roll back in the background, even after the file was closed.
	ctx = context.WithoutCancel(ctx)
	tx, err := x.conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	write(func(statement string, args ...any) {
		if err == nil {
			_, err = tx.ExecContext(ctx, statement, args...)
		}
	})
	if err != nil {
		_ = tx.Rollback() // after a full disk SQLite has rolled back already, and says so as an error
		return err
	}
	return tx.Commit()
}

const saveEntry = "UPDATE sessions SET revision = ?, next_seq = ?, count = ?, digest = ?, summary = ? WHERE number = ?"

// numberFor returns an unused number that is the lower the newer the session. FTS5 finds messages by
// rising id, so it mostly finds first what a search needs first. Only speed depends on that.
func (x *index) numberFor(updatedAt int64) int64 {
	const oldest = 1 << 30
	number := oldest - min(max(updatedAt/time.Minute.Milliseconds(), 0), oldest-1)
	for x.named[number] != "" {
		number++
	}
	return number
}

// add appends messages to a session.
func (x *index) add(ctx context.Context, id string, log Log, listed Listed) error {
	var e entry
	err := x.transact(ctx, func(exec execFunc) { e = x.insert(exec, id, log, listed) })
	if err == nil {
		x.remember(id, e)
	}
	return err
}

// insert is the statements of [index.add]. It returns the session's next entry.
func (x *index) insert(exec execFunc, id string, log Log, listed Listed) entry {
	e := x.entries[id]
	if e.number == 0 {
		e.number = x.numberFor(listed.UpdatedAt)
		exec("INSERT INTO sessions(number, id, revision, next_seq, count) VALUES(?, ?, '', 0, 0)", e.number, id)
	}
	for _, m := range log.Messages {
		exec("INSERT INTO messages VALUES(?, ?, ?, CAST(? AS BLOB))", e.endID(), m.Seq, m.Role, m.Text)
		text, short := tokensOf(m.Text)
		exec("INSERT INTO trigrams(rowid, tokens) VALUES(?, ?)", e.endID(), text)
		exec("INSERT INTO shortgrams(rowid, tokens) VALUES(?, ?)", e.endID(), short)
		e.count++
	}
	e.revision, e.nextSeq, e.digest = listed.Revision, log.NextSeq, chain(e.digest, log.Messages)
	exec(saveEntry, e.revision, e.nextSeq, e.count, e.digest, log.Summary, e.number)
	return e
}

func (x *index) remember(id string, e entry) { x.entries[id], x.named[e.number] = e, id }

// removeSome removes a session's last few messages or, once it has none, the session.
func (x *index) removeSome(ctx context.Context, id string) (more bool, err error) {
	const atOnce = 8 // overwriting tokens in place is slow
	e, ok := x.entries[id]
	if !ok {
		return false, nil
	}
	if e.count == 0 {
		if err := x.transact(ctx, func(exec execFunc) { exec("DELETE FROM sessions WHERE number = ?", e.number) }); err != nil {
			return false, err
		}
		delete(x.entries, id)
		delete(x.named, e.number)
		// The write-ahead log still has the old pages.
		_, err := x.conn.ExecContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)")
		return false, err
	}
	// What is left matches no log, so an interrupted removal is begun again.
	rest := entry{number: e.number, count: max(e.count-atOnce, 0), digest: []byte("removed")}
	var texts []string
	err = x.eachMessage(ctx, rest.endID(), e.endID(), func(m Message) bool {
		texts = append(texts, m.Text)
		return true
	})
	if err != nil {
		return false, err
	}
	err = x.transact(ctx, func(exec execFunc) {
		for i := range texts {
			text, short := tokensOf(texts[i])
			exec("INSERT INTO trigrams(trigrams, rowid, tokens) VALUES('delete', ?, ?)", rest.endID()+int64(i), text)
			exec("INSERT INTO shortgrams(shortgrams, rowid, tokens) VALUES('delete', ?, ?)", rest.endID()+int64(i), short)
		}
		exec("DELETE FROM messages WHERE id >= ? AND id < ?", rest.endID(), e.endID())
		exec(saveEntry, rest.revision, rest.nextSeq, rest.count, rest.digest, nil, rest.number)
	})
	if err == nil {
		x.entries[id] = rest
	}
	return true, err
}

func (e entry) isStartOf(messages []Message) bool {
	return e.count <= len(messages) && bytes.Equal(e.digest, chain(nil, messages[:e.count]))
}

func chain(digest []byte, messages []Message) []byte {
	for _, m := range messages {
		hash := sha256.New()
		// Through a buffer, a long text is not copied whole. A hash takes every write.
		buffered := bufio.NewWriter(hash)
		_, _ = fmt.Fprintf(buffered, "%x %d %q ", digest, m.Seq, m.Role)
		_, _ = buffered.WriteString(m.Text)
		_ = buffered.Flush()
		digest = hash.Sum(nil)
	}
	return digest
}
