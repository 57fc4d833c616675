package mirror

import "time"

// reportWithin bounds the wait for a report, since not every subagent makes one.
const reportWithin = 5 * time.Second

// ReportDue returns until when, in epoch milliseconds, a subagent that has stopped may yet report
// back and so start a turn, or 0. The Harness first stores and unloads it, and in that time nothing
// seems to run.
func (s *Session) ReportDue() int64 {
	r := s.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	var heardAt int64
	loaded := false
	for _, member := range r.roster.descendants(s.ID) {
		heardAt, loaded = max(heardAt, member.heardAt), loaded || member.Live
	}
	due := heardAt + reportWithin.Milliseconds()
	if (loaded || heardAt > s.entry.log.LastEventAt) && due > time.Now().UnixMilli() {
		return due
	}
	return 0
}
