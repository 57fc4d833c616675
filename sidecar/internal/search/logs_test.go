package search

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"dsh-mcp/cordis"
)

// logs stands in for the Harness's session logs. Message i of a session has the seq 2i.
type logs struct {
	mu       sync.Mutex
	texts    map[string][]string
	failures map[string]error
	delay    time.Duration
	reads    int
}

func newLogs(texts map[string][]string) *logs {
	return &logs{texts: texts, failures: map[string]error{}}
}

func (l *logs) source(ctx context.Context, id string, fromSeq int64) (Log, error) {
	if l.delay > 0 {
		if sleep(ctx, l.delay); ctx.Err() != nil {
			return Log{}, ctx.Err()
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reads++
	texts, ok := l.texts[id]
	if !ok {
		return Log{}, &cordis.Error{Code: cordis.CodeSessionNotFound}
	}
	var messages []Message
	for i, text := range texts {
		if seq := int64(2 * i); seq >= fromSeq {
			messages = append(messages, Message{seq, "user", text})
		}
	}
	return Log{Messages: messages, NextSeq: int64(2 * len(texts))}, l.failures[id]
}

// with runs use while nothing reads the logs.
func (l *logs) with(use func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	use()
}

// takeReads returns the number of reads since it was last called.
func (l *logs) takeReads() (reads int) {
	l.with(func() { reads, l.reads = l.reads, 0 })
	return reads
}

func (l *logs) inventory() Inventory {
	inventory := Inventory{Version: 1, Sessions: map[string]Listed{}}
	l.with(func() {
		for id, texts := range l.texts {
			inventory.Sessions[id] = Listed{Revision: fmt.Sprintf("%q", texts)}
		}
	})
	return inventory
}

// ordered is [Sessions] in a slice. The inventory may lack those in added.
type ordered struct {
	ids, added []string
	places     map[string]int
}

func inOrder(ids ...string) *ordered {
	o := &ordered{ids: ids, places: map[string]int{}}
	for place, id := range ids {
		o.places[id] = place
	}
	return o
}

func (o *ordered) Len() int            { return len(o.ids) }
func (o *ordered) At(place int) string { return o.ids[place] }

func (o *ordered) PlaceOf(id string) (int, bool) {
	place, found := o.places[id]
	return place, found
}

func (o *ordered) AddedSince(int64) []string { return o.added }

func indexPath(t testing.TB) string { return filepath.Join(t.TempDir(), "index.db") }

// start runs a searcher that knows all the logs, until stop or the end of the test.
func start(t testing.TB, path string, l *logs) (s *Searcher, stop func()) {
	s = New(Options{Path: path, Indexed: true, Source: l.source})
	s.Reconcile(l.inventory())
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { s.Run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return s, stop
}

// settle lets the fake clock pass every pause and retry.
func settle() {
	time.Sleep(time.Hour)
	synctest.Wait()
}

// find returns the hits as "session:snippet", in order.
func find(t testing.TB, s *Searcher, text string, sessions ...string) []string {
	t.Helper()
	result, err := s.Find(t.Context(), Query{Text: text, Sessions: inOrder(sessions...), SnippetChars: 200})
	check(t, err)
	same(t, "unsearched", result.Unsearched+len(result.Unreadable), 0)
	var hits []string
	for _, hit := range result.Hits {
		hits = append(hits, sessions[hit.Place]+":"+hit.Snippet)
	}
	slices.Sort(hits)
	return hits
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}
