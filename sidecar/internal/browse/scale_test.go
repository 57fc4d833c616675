package browse_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/browse"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/search"
	"dsh-mcp/sidecar/internal/store"
)

// storedHost is a Harness that only has sessions, the newest of them archived.
type storedHost struct {
	cordis.Host
	sessions []cordis.Session
	deliver  func([]cordis.Notice)
}

func (h *storedHost) Sessions(context.Context) ([]cordis.Session, error) { return h.sessions, nil }
func (h *storedHost) Archived(context.Context) ([]string, error) {
	return []string{h.sessions[0].ID}, nil
}

func (h *storedHost) Watch(_ context.Context, deliver func([]cordis.Notice)) error {
	h.deliver = deliver
	return nil
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// prose returns a source of made-up text, in which the lower a word's number, the more common it is.
func prose() func(words int) string {
	common := rand.NewZipf(rand.New(rand.NewPCG(7, 8)), 1.1, 2, 50_000)
	return func(words int) string {
		var text strings.Builder
		for range words {
			if word := common.Uint64(); word%4 == 3 {
				fmt.Fprintf(&text, "%c ", '一'+rune(word%3000))
			} else {
				fmt.Fprintf(&text, "w%xw ", word)
			}
		}
		return text.String()
	}
}

// browserOf returns a browser with that many sessions, all in its index.
func browserOf(b *testing.B, count int) (*browse.Browser, *storedHost) {
	ctx, dir, text := b.Context(), b.TempDir(), prose()
	host, inventory := &storedHost{}, search.Inventory{Sessions: map[string]search.Listed{}}
	must(b, search.Build(ctx, filepath.Join(dir, "index.db"), func(yield func(search.Whole) bool) {
		for age := range count {
			id, at := fmt.Sprint("session-", age), time.Now().Add(-time.Duration(age)*time.Minute).UnixMilli()
			host.sessions = append(host.sessions, cordis.Session{Header: cordis.Header{ID: id, Cwd: "/project"}, Title: text(5), UpdatedAt: at})
			inventory.Sessions[id] = search.Listed{Revision: "1", UpdatedAt: at}
			yield(search.Whole{ID: id, Listed: inventory.Sessions[id], Log: search.Log{Messages: []search.Message{{Text: text(20)}, {Text: text(60)}}}})
		}
	}))
	runs, err := store.Open(ctx, filepath.Join(dir, "runs.db"))
	must(b, err)
	browser := &browse.Browser{
		Host: host, Store: runs, Auth: auth.New(auth.Options{Config: &config.Config{}}), Mirror: mirror.New(host, mirror.Hooks{Outdated: func() {}}),
		Searcher: search.New(search.Options{Path: filepath.Join(dir, "index.db"), Indexed: true}),
	}
	must(b, browser.Mirror.Watch(ctx))
	list, err := browser.Mirror.List(ctx)
	must(b, err)
	inventory.Version = list.Version
	browser.Searcher.Reconcile(inventory)
	var running sync.WaitGroup
	running.Go(func() { browser.Searcher.Run(ctx) })
	b.Cleanup(func() {
		running.Wait()
		must(b, runs.Close())
	})
	for browser.Searcher.State().Sessions < count {
		time.Sleep(time.Millisecond)
	}
	return browser, host
}

func BenchmarkListAndSearch(b *testing.B) {
	for _, count := range []int{2000, 20_000} {
		browser, host := browserOf(b, count)
		measure := func(name string, call func(context.Context) error) {
			b.Run(fmt.Sprint(count, "/", name), func(b *testing.B) {
				for b.Loop() {
					must(b, call(b.Context()))
				}
			})
		}
		list := func(ctx context.Context) error {
			_, err := browser.List(ctx, neighbour, browse.ListRequest{Limit: 20})
			return err
		}
		measure("list", list)
		running := false
		measure("list after a change", func(ctx context.Context) error {
			running = !running
			host.deliver([]cordis.Notice{{Kind: cordis.NoticeStatus, SessionID: host.sessions[1].ID, Running: running}})
			return list(ctx)
		})
		for _, query := range []string{"w0w", "w400w", "wzw", "七", "鲸", "w0w w1w w2w w0w w1w w2w"} {
			measure(query, func(ctx context.Context) error {
				_, err := browser.Search(ctx, neighbour, &browse.SearchRequest{
					Query: query, Titles: true, Messages: true, Limit: 10, PerSession: 2, SnippetChars: 200,
				})
				return err
			})
		}
	}
}
