package search

import (
	"context"
	"time"

	"dsh-mcp/cordis"
)

const (
	// readTimeout keeps one log that never arrives from holding up the others.
	readTimeout = time.Minute
	// batchBytes is the text in one transaction, and so about what a search may have to wait for.
	batchBytes = 16 << 10
)

// read returns the messages from fromSeq on or, if the log has become shorter than that, all.
func (s *Searcher) read(ctx context.Context, id string, fromSeq int64) (log Log, whole bool, err error) {
	log, err = s.Source(ctx, id, fromSeq)
	if err == nil && log.NextSeq < fromSeq {
		fromSeq = 0
		log, err = s.Source(ctx, id, 0)
	}
	return log, fromSeq == 0, err
}

// catchUp brings one session up to date. Its error is the index's; the Source's are retried.
func (s *Searcher) catchUp(ctx context.Context, id string) error {
	var known *session
	// seen is *known as it was before the read, and stored what the index had.
	var seen session
	var stored entry
	err := s.withIndex(func(x *index) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if known = s.behind[id]; known != nil {
			seen, stored = *known, x.entries[id]
		}
		return nil
	})
	if known == nil {
		return err
	}
	fromSeq := stored.nextSeq
	if seen.unchecked {
		fromSeq = 0
	}
	readCtx, cancel := context.WithTimeout(ctx, readTimeout)
	log, whole, err := s.read(readCtx, id, fromSeq)
	cancel()
	if err != nil {
		return s.readFailed(ctx, known, seen.changes, err)
	}
	// Until the last batch is in, the index has a part that its nextSeq does not describe.
	s.mu.Lock()
	known.unchecked = true
	s.mu.Unlock()
	messages := log.Messages
	if whole && stored.isStartOf(messages) {
		messages = messages[stored.count:]
	} else if whole {
		if err := s.drop(ctx, id); err != nil {
			return err
		}
	}
	for done := false; !done; {
		log.Messages = firstBatch(messages)
		messages = messages[len(log.Messages):]
		listed := seen.Listed
		// No revision describes a part, nor the messages added after a Touch.
		if done = len(messages) == 0; !done || !whole {
			listed.Revision = ""
		}
		if err := s.withIndex(func(x *index) error { return x.add(ctx, id, log, listed) }); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sessions[id] != known { // it was forgotten meanwhile
		s.swept = false
		return nil
	}
	known.retry, known.unchecked = backoff{}, known.Revision != seen.Revision
	if known.changes == seen.changes {
		delete(s.behind, id)
		known.touchedAt = time.Time{}
	} else {
		known.touchedAt = time.Now()
	}
	return nil
}

func firstBatch(messages []Message) []Message {
	size := 0
	for i, message := range messages {
		if size += len(message.Text) + 1; size >= batchBytes {
			return messages[:i+1]
		}
	}
	return messages
}

func (s *Searcher) readFailed(ctx context.Context, known *session, changesSeen int, err error) error {
	id, gone := known.id, cordis.CodeOf(err) == cordis.CodeSessionNotFound
	s.mu.Lock()
	if gone && s.sessions[id] == known && known.changes == changesSeen {
		s.forget(id)
	}
	known.unchecked = known.unchecked || gone
	known.retry.fail()
	s.mu.Unlock()
	if gone {
		return s.drop(ctx, id)
	}
	s.Logger.Debug("a session could not be read for the search index", "session", id, "error", err)
	return nil
}

func (s *Searcher) drop(ctx context.Context, id string) error {
	for more := true; more; {
		err := s.withIndex(func(x *index) (err error) {
			more, err = x.removeSome(ctx, id)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
