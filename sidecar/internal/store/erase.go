package store

import (
	"context"
	"encoding/binary"
	"slices"
)

const (
	// erasedMark is there while the files hold nothing of a pruned run.
	erasedMark = "erased"
	// rebuiltMark is there once the files hold nothing that version 0.1.0 deleted, which it did not overwrite.
	rebuiltMark = "rebuilt"
	// pagesAtOnce is how many pages are wiped in one write, and so what another write may have to wait for.
	pagesAtOnce = 256
)

// ErasePruned removes the last traces of pruned runs. A row is overwritten when it is deleted, but
// one that has moved between pages may have left a copy.
func (s *Store) ErasePruned(ctx context.Context) error {
	const mark = `INSERT OR IGNORE INTO marks (name, value) VALUES (?, 'done'), (?, 'done')`
	names, err := read[string](ctx, s, `SELECT json_quote(name) FROM marks UNION ALL SELECT json_quote(name) FROM sqlite_sequence`)
	switch hadRuns := slices.Contains(names, "runs"); {
	case err != nil:
	case !hadRuns:
		err = s.maintain(ctx, mark, rebuiltMark, erasedMark)
	case !slices.Contains(names, rebuiltMark):
		err = s.maintain(ctx, `VACUUM; `+mark, rebuiltMark, erasedMark)
	case !slices.Contains(names, erasedMark):
		err = s.wipePages(ctx)
	}
	if err != nil {
		return err
	}
	// The write-ahead log still has the pages as they were.
	return s.maintain(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`)
}

// maintain runs statements that cannot be part of a transaction.
func (s *Store) maintain(ctx context.Context, statements string, args ...any) error {
	s.writing <- struct{}{}
	defer func() { <-s.writing }()
	err := s.reopen(ctx)
	if err == nil {
		_, err = s.db.ExecContext(ctx, statements, args...)
	}
	return s.explain(err)
}

// wipePages zeroes the unused space of every page of rows. VACUUM would do that too, but it holds up
// all writes for as long as it takes to copy the database twice.
func (s *Store) wipePages(ctx context.Context) (err error) {
	// The first page has the schema.
	for next, last := 2, 2; err == nil && next <= last; {
		if err := ctx.Err(); err != nil {
			return err
		}
		err = s.Write(ctx, func(t *Tx) (err error) {
			last, _, err = first(records[int](t.ctx, t.tx, `PRAGMA page_count`))
			for end := min(next+pagesAtOnce, last+1); err == nil && next < end; next++ {
				err = t.wipePage(next)
			}
			if err == nil && next > last {
				_, err = t.FirstTime(erasedMark)
			}
			return err
		})
	}
	return err
}

func (t *Tx) wipePage(number int) error {
	var page []byte
	if err := t.tx.tx.QueryRowContext(t.ctx, `SELECT data FROM sqlite_dbpage WHERE pgno = ?`, number).Scan(&page); err != nil {
		return err
	}
	unused := unusedSpaceOf(page)
	if !slices.ContainsFunc(unused, func(b byte) bool { return b != 0 }) {
		return nil
	}
	clear(unused)
	return t.exec(`UPDATE sqlite_dbpage SET data = ? WHERE pgno = ?`, page, number)
}

// unusedSpaceOf returns what lies between the cell pointers and the cells of a table's leaf page,
// and nothing for any other page. See https://sqlite.org/fileformat2.html#b_tree_pages.
func unusedSpaceOf(page []byte) []byte {
	const tableLeaf, headerBytes, pointerBytes = 0x0d, 8, 2
	cells, firstCell := int(binary.BigEndian.Uint16(page[3:])), int(binary.BigEndian.Uint16(page[5:]))
	if from := headerBytes + pointerBytes*cells; page[0] == tableLeaf && from <= firstCell && firstCell <= len(page) {
		return page[from:firstCell]
	}
	return nil
}
