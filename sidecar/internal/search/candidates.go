package search

import (
	"context"
	"database/sql"
	"math"
	"slices"
)

const fewCandidates = 256

// candidates are the ids of the messages that may hold a text. FTS5 finds them in rising order, and
// only as far as they are pulled.
type candidates struct {
	rows *sql.Rows
	ids  []int64
	// reached is the id below which ids has them all.
	reached int64
}

// candidates starts on the ids from first up to end.
func (x *index) candidates(ctx context.Context, text string, first, end int64) (*candidates, error) {
	selection, match := candidateQuery(text)
	const within = " AND rowid >= ?2 AND rowid < ?3"
	statement := selection + within + " UNION SELECT rowid FROM shortgrams WHERE shortgrams MATCH '" + hugeToken + "'" + within + " ORDER BY rowid"
	rows, err := x.conn.QueryContext(context.WithoutCancel(ctx), statement, match, first, end) //nolint:rowserrcheck // pull does.
	if err != nil {
		return nil, err
	}
	c := &candidates{rows: rows}
	// These cost next to nothing each, and knowing them all spares a search the sessions that have none.
	for err == nil && selection == byShortgrams && len(c.ids) < fewCandidates && !c.exhausted() {
		err = c.pull()
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// pull finds one more, or that there is none.
func (c *candidates) pull() error {
	if !c.rows.Next() {
		c.reached = math.MaxInt64
		return c.rows.Err()
	}
	var id int64
	err := c.rows.Scan(&id)
	c.ids, c.reached = append(c.ids, id), id+1
	return err
}

func (c *candidates) exhausted() bool { return c.reached == math.MaxInt64 }

// within returns those pulled so far from first up to end.
func (c *candidates) within(first, end int64) []int64 {
	from, _ := slices.BinarySearch(c.ids, first)
	to, _ := slices.BinarySearch(c.ids, end)
	return c.ids[from:to]
}

func (c *candidates) close() { _ = c.rows.Close() } // a read has nothing to lose
