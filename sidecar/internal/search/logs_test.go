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

func (l *logs) revisions() map[string]string {
	revisions := map[string]string{}
	l.with(func() {
		for id, texts := range l.texts {
			revisions[id] = fmt.Sprintf("%q", texts)
		}
	})
	return revisions
}

func indexPath(t testing.TB) string { return filepath.Join(t.TempDir(), "index.db") }

// start runs a searcher that knows all the logs, until stop or the end of the test.
func start(t testing.TB, path string, l *logs) (s *Searcher, stop func()) {
	s = New(Options{Path: path, Indexed: true, Source: l.source})
	s.Reconcile(l.revisions())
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
	result, err := s.Find(t.Context(), Query{Text: text, Sessions: sessions, SnippetChars: 200})
	check(t, err)
	same(t, "unsearched", result.Unsearched+len(result.Unreadable), 0)
	var hits []string
	for id, found := range result.Hits {
		for _, hit := range found {
			hits = append(hits, id+":"+hit.Snippet)
		}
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
