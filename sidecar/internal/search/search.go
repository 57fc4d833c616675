// Package search finds text in sessions' messages, through a disposable index or by scanning.
//
// The index only narrows the search: every hit is decided by the message's own text,
// so the two ways agree. Wherever the index is behind, missing or broken, [Searcher.Find] reads
// from the [Source] instead, and never writes. [Searcher.Run] is the one writer.
//
// The index holds message text. Deleted text is overwritten in the file. One process owns the file
// at a time, by a lock; another scans until it gets the lock.
//
// Damage that SQLite does not notice, such as a flipped bit in stored text, is not noticed here.
package search

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"dsh-mcp/sidecar/internal/base/sqlitefile"
)

// Message is one searchable message of a session.
type Message struct {
	Seq        int64
	Role, Text string
}

// Log is some or all of a session's log.
type Log struct {
	// Messages are oldest first, and NextSeq is the length of the log.
	Messages []Message
	NextSeq  int64
	// Summary is whatever the source wants kept for [Searcher.Tail]. It is read only from a whole log.
	Summary []byte
}

// Source returns a session's log from fromSeq on. It fails with cordis.CodeSessionNotFound if the
// session is gone, and must obey ctx.
type Source func(ctx context.Context, sessionID string, fromSeq int64) (Log, error)

// Options configure a [Searcher].
type Options struct {
	// Path is the index file.
	Path string
	// Indexed false removes the index, and makes every search a scan.
	Indexed bool
	Source  Source
	Logger  hclog.Logger
}

// State says how far the index has come.
type State struct {
	// Indexed is false while the index is off or cannot be used.
	Indexed bool `json:"indexed"`
	// Sessions are up to date in the index; Waiting ones are not yet.
	Sessions int `json:"sessions"`
	Waiting  int `json:"waiting"`
}

// session is what we know of one session's log, as against what the index has of it.
type session struct {
	id string
	// Listed is from the last Reconcile, but for the UpdatedAt of a session that came after it.
	Listed
	// changes counts the news of the session, so that news during a read is not lost.
	changes int
	// unchecked means that what the index has may be wrong too: the log may have been replaced.
	unchecked bool
	// touchedAt is the first Touch that the index has not caught up with.
	touchedAt time.Time
	retry     backoff
}

// isAt reports whether stored is, by its revision, the whole log.
func (k *session) isAt(stored entry) bool {
	return k.touchedAt.IsZero() && k.Revision != "" && k.Revision == stored.revision
}

// Searcher searches sessions. It is safe for concurrent use.
type Searcher struct {
	Options
	wake chan struct{}
	// allowance is firstAllowance, but for tests.
	allowance int

	// indexMu guards index and every use of it. It is taken before mu.
	indexMu sync.Mutex
	index   *index

	mu       sync.Mutex
	sessions map[string]*session
	// behind has those of the sessions of which the index may lack something.
	behind map[string]*session
	// version is that of the last inventory, or 0 before the first.
	version int64
	// swept means that the index has none but the sessions.
	swept bool
	// scanning means that no index is open or about to be.
	scanning  bool
	lastTouch time.Time
}

// New returns a searcher. Its index opens in [Searcher.Run].
func New(options Options) *Searcher {
	if options.Logger == nil {
		options.Logger = hclog.NewNullLogger()
	}
	if !options.Indexed && options.Path != "" {
		err := sqlitefile.Remove(options.Path)
		if err == nil {
			err = os.Remove(options.Path + lockSuffix)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			options.Logger.Warn("the search index is off but could not be removed", "error", err)
		}
	}
	return &Searcher{
		Options: options, wake: make(chan struct{}, 1), allowance: firstAllowance,
		sessions: map[string]*session{}, behind: map[string]*session{}, scanning: !options.Indexed,
	}
}

// Inventory is every session that exists, by id.
type Inventory struct {
	// Version is positive, and is what [Sessions.AddedSince] is then asked about.
	Version  int64
	Sessions map[string]Listed
}

// Listed is one session of an [Inventory].
type Listed struct {
	// Revision changes whenever the log does. It is "" where the Harness has no such value.
	Revision string
	// UpdatedAt, in Unix milliseconds, is what searches mostly order the sessions by.
	UpdatedAt int64
}

// Reconcile has the index drop the sessions that the inventory lacks, and check the changed ones.
func (s *Searcher) Reconcile(inventory Inventory) {
	if !s.Indexed {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for id := range s.sessions {
		if _, ok := inventory.Sessions[id]; !ok {
			s.forget(id)
		}
	}
	for id, listed := range inventory.Sessions {
		if known := s.sessions[id]; known == nil || known.Revision != listed.Revision {
			changed := s.noteChange(id)
			changed.Listed, changed.unchecked = listed, true
		}
	}
	s.version, s.swept = inventory.Version, false
	s.signal()
}

// Touch says that a session has new messages. It never blocks on I/O.
func (s *Searcher) Touch(sessionID string) {
	if !s.Indexed {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastTouch = time.Now()
	if touched := s.noteChange(sessionID); touched.touchedAt.IsZero() {
		touched.touchedAt = s.lastTouch
		s.signal()
	}
}

func (s *Searcher) noteChange(id string) *session {
	known := s.sessions[id]
	if known == nil {
		known = &session{id: id, Listed: Listed{UpdatedAt: time.Now().UnixMilli()}, unchecked: true}
		s.sessions[id] = known
	}
	known.changes++
	s.behind[id] = known
	return known
}

func (s *Searcher) forget(id string) {
	delete(s.sessions, id)
	delete(s.behind, id)
}

func (s *Searcher) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// State reports on the index.
func (s *Searcher) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.scanning {
		return State{}
	}
	return State{Indexed: true, Sessions: len(s.sessions) - len(s.behind), Waiting: len(s.behind)}
}
