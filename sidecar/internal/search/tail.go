package search

import "context"

// Tail is the end of a session as the index has it.
type Tail struct {
	Messages []Message
	// Earlier counts the messages before those.
	Earlier int
	// Summary is the [Log]'s.
	Summary []byte
}

// Tail returns a session's last messages, if the index has the whole of that revision of its log.
func (s *Searcher) Tail(ctx context.Context, sessionID, revision string, count int) (tail Tail, found bool) {
	// A failure is for a search or the filling to deal with. The caller reads the log.
	err := s.withIndex(func(x *index) error {
		stored := x.entries[sessionID]
		if found = revision != "" && stored.revision == revision; !found {
			return nil
		}
		if err := x.conn.QueryRowContext(context.WithoutCancel(ctx), "SELECT summary FROM sessions WHERE number = ?", stored.number).Scan(&tail.Summary); err != nil {
			return err
		}
		tail.Earlier = max(0, stored.count-count)
		return x.eachMessage(ctx, stored.firstID()+int64(tail.Earlier), stored.endID(), func(m Message) bool {
			tail.Messages = append(tail.Messages, m)
			return true
		})
	})
	return tail, found && err == nil
}
