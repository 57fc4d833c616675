package evidence

import (
	"os"
	"slices"
	"strings"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// period is a stretch of time, with both of its ends.
type period struct{ from, to time.Time }

// periods are ordered, and do not overlap.
type periods []period

func merge(all []period) (merged periods) {
	slices.SortFunc(all, func(a, b period) int { return a.from.Compare(b.from) })
	for _, p := range all {
		if last := len(merged) - 1; last < 0 || p.from.After(merged[last].to) {
			merged = append(merged, p)
		} else if p.to.After(merged[last].to) {
			merged[last].to = p.to
		}
	}
	return merged
}

func (ps periods) overlap(from, to time.Time) bool {
	at, _ := slices.BinarySearchFunc(ps, from, func(p period, from time.Time) int { return p.to.Compare(from) })
	return at < len(ps) && !ps[at].from.After(to)
}

// work is what the logs say of a run: its own turns and its subagents', and their jobs.
type work struct {
	own, subagents []fold.Turn
	jobs           []cordis.Job
	// setBack means that the clock was set back meanwhile.
	setBack bool
}

func (w *work) turns() []fold.Turn { return slices.Concat(w.own, w.subagents) }

func (w *work) spans() (spans []fold.Span) {
	for _, turn := range w.turns() {
		spans = append(append(spans, turn.Spans...), turn.Running...)
	}
	return spans
}

// activity is when a run could change which files.
type activity struct {
	// commands could change any file, and writes those that they are filed under.
	commands periods
	writes   map[string]periods
	outages  []git.Outage
	// setBack means that a time outside those periods may have been inside them.
	setBack bool
}

func activityOf(w *work, place git.Place, outages []git.Outage, now time.Time) activity {
	a := activity{writes: map[string]periods{}, outages: outages, setBack: w.setBack}
	var commands []period
	writes := map[string][]period{}
	for _, span := range w.spans() {
		p := period{time.UnixMilli(span.From), a.endOf(&span, w, now)}
		if p.to.Before(p.from) {
			p.from, p.to = p.to, p.from
		}
		if span.Anywhere {
			commands = append(commands, p)
		}
		for _, path := range span.Paths {
			// The model's spelling may differ from the disk's, where letter case does not count.
			key := strings.ToLower(place.Path(path))
			writes[key] = append(writes[key], p)
		}
	}
	a.commands = merge(commands)
	for key, all := range writes {
		a.writes[key] = merge(all)
	}
	return a
}

// endOf returns the last moment at which a call, or the job that it began, may have been running.
func (a *activity) endOf(span *fold.Span, w *work, now time.Time) time.Time {
	// The Harness's times are cut to the millisecond.
	after := func(ms int64) time.Time { return time.UnixMilli(ms + 1) }
	at := slices.IndexFunc(w.jobs, func(job cordis.Job) bool {
		return job.ID == span.Job && span.From <= job.StartedAt && job.StartedAt <= span.To
	})
	switch {
	case span.To == 0, at >= 0 && w.jobs[at].EndedAt == 0:
		return now
	case at >= 0:
		return after(max(span.To, w.jobs[at].EndedAt))
	case !span.Cut && span.Job == "":
		return after(span.To)
	}
	// The Harness died, and the log does not say when. The sidecar went with it.
	end := now
	if next := slices.IndexFunc(w.own, func(turn fold.Turn) bool { return turn.StartedAt > span.To }); next >= 0 && span.Cut {
		end = time.UnixMilli(w.own[next].StartedAt)
	}
	for _, outage := range slices.Backward(a.outages) {
		if outage.To.After(time.UnixMilli(span.To)) && !outage.From.After(end) {
			return slices.MaxFunc([]time.Time{outage.From, after(span.To)}, time.Time.Compare)
		}
	}
	return end
}

func (a *activity) couldWrite(path string, from, to time.Time) bool {
	return a.commands.overlap(from, to) || a.writes[strings.ToLower(path)].overlap(from, to)
}

// writtenByOther reports whether a file's content is from a time when the run could not write it.
func (a *activity) writtenByOther(root *os.Root, path string, now time.Time) bool {
	info, err := root.Lstat(path)
	return err == nil && info.ModTime().Before(now) && !a.couldWrite(path, info.ModTime(), git.LatestFor(info.ModTime()))
}

// by returns how the run may have made a difference, or "" if it cannot have.
func (a *activity) by(s *git.Sighting) string {
	writes, from := a.writes[strings.ToLower(s.Path)], s.From
	lastByOther := !s.Last.IsZero() && !a.couldWrite(s.Path, s.Last, s.To)
	for _, outage := range a.outages {
		// No scan can follow a crash, so that the doubt would cover all that the user has done since.
		if lastByOther && s.Last.After(outage.From) && s.Last.Before(outage.To) && from.Before(outage.From) {
			from = outage.From.Add(time.Nanosecond)
		}
	}
	switch tool := writes.overlap(s.From, s.To); {
	case tool && lastByOther:
		return gittype.ByShared
	case tool:
		return gittype.ByTool
	case !a.commands.overlap(from, s.To):
		if a.setBack && len(a.commands)+len(writes) > 0 {
			return gittype.ByShared
		}
		return ""
	case lastByOther && s.After.Exists():
		return gittype.ByShared
	default:
		return gittype.ByCommand
	}
}

// attribute returns the run's share of what the scans saw. A file goes from how the run found it to
// how the run left it, whatever others did to it before and after.
func (a *activity) attribute(sightings []git.Sighting) []gittype.Change {
	var own []gittype.Change
	others := map[string]bool{}
	for i := range sightings {
		change := sightings[i].Change
		if at := sightings[i].Written; !at.IsZero() && !a.setBack && !a.couldWrite(change.Path, at, git.LatestFor(at)) {
			change.Ignored, change.Surfaced = true, true
		}
		if change.By = a.by(&sightings[i]); change.By == "" {
			others[change.Path] = true
		} else {
			own = append(own, change)
		}
	}
	changes := git.Combine(own)
	for i := range changes {
		if others[changes[i].Path] {
			changes[i].By = gittype.ByShared
		} else if changes[i].By == gittype.ByCommand && a.writes[strings.ToLower(changes[i].Path)] != nil {
			changes[i].By = gittype.ByTool
		}
	}
	return changes
}
