package store

import "context"

// Done reports whether [Tx.FirstTime] has recorded a job.
func (s *Store) Done(ctx context.Context, job string) (bool, error) {
	_, found, err := first(read[bool](ctx, s, `SELECT 'true' FROM marks WHERE name = ?`, job))
	return found, err
}

// FirstTime records that a one-off job, such as an import, is done, and reports whether it was
// not done before.
func (t *Tx) FirstTime(job string) (bool, error) {
	return t.changed(`INSERT OR IGNORE INTO marks (name, value) VALUES (?, 'done')`, job)
}

// TrustedTime notes the time, and returns the one by which to judge the age of runs. For a day after
// a gap of more than a day, that is the time before the gap: a wrong clock may yet be put right, and
// whoever has woken the machine can still fetch what ended before it slept.
func (t *Tx) TrustedTime(now int64) (int64, error) {
	const day = 24 * 60 * 60 * 1000
	type noted struct{ Last, BeforeGap, AfterGap int64 }
	times, found, err := first(records[noted](t.ctx, t.tx, `SELECT value FROM marks WHERE name = 'time'`))
	if err != nil {
		return 0, err
	}
	if found && now > times.Last+day {
		times.BeforeGap, times.AfterGap = times.Last, now
	}
	// A clock that is set back has been put right, or ages nothing anyway.
	if times.Last = now; times.AfterGap <= now && now < times.AfterGap+day {
		now = min(now, times.BeforeGap)
	}
	return now, t.put(times, `INSERT OR REPLACE INTO marks (name, value) VALUES ('time', ?)`)
}
