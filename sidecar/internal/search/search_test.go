package search

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"dsh-mcp/cordis"
)

func TestIndexAndScanAgree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(5, 6))
		pieces := strings.Split(`a,B,é,É,Σ,ς,İ,数,据,库,😀, ,",',%,_,*,^,:,(, OR ,NEAR,\,`+"\x00,\n,\xff,\uffff,\u0301", ",")
		text := func(most int) (s string) {
			for range 1 + random.IntN(most) {
				s += pieces[random.IntN(len(pieces))]
			}
			return s
		}
		texts := func() (list []string) {
			for range random.IntN(8) {
				list = append(list, text(25))
			}
			return list
		}
		l := newLogs(map[string][]string{})
		var ids []string
		for i := range 10 {
			ids = append(ids, fmt.Sprint("s", i))
			l.texts[ids[i]] = texts()
		}
		path := indexPath(t)
		indexed, stop := start(t, path, l)
		scan := New(Options{Source: l.source})
		hits := 0
		for range 30 {
			id := ids[random.IntN(len(ids))]
			switch random.IntN(5) {
			case 0:
				l.with(func() { l.texts[id] = texts() })
				indexed.Reconcile(l.inventory())
			case 1:
				l.with(func() { delete(l.texts, id) })
				indexed.Reconcile(l.inventory())
			case 2:
				stop()
				l.texts[id] = texts()
				indexed, stop = start(t, path, l)
			default:
				l.with(func() { l.texts[id] = append(l.texts[id], texts()...) })
				indexed.Touch(id)
			}
			if random.IntN(2) == 0 {
				settle()
				same(t, "state", indexed.State(), State{Indexed: true, Sessions: len(l.inventory().Sessions)})
			}
			for range 10 {
				random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
				sessions := inOrder(ids[random.IntN(4):]...)
				inventory := l.inventory()
				sessions.added = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return inventory.Sessions[id] != Listed{} })
				q := Query{Text: text(3), Sessions: sessions, PerSession: random.IntN(4), Limit: random.IntN(12), SnippetChars: 40}
				indexed.allowance = random.IntN(8) * costPerMessage // FTS5 takes over at any point
				want, err := scan.Find(t.Context(), q)
				check(t, err)
				got, err := indexed.Find(t.Context(), q)
				check(t, err)
				same(t, fmt.Sprintf("result of %#v", q), got, want)
				hits += len(got.Hits)
			}
		}
		if hits < 100 {
			t.Errorf("only %d hits, too few to show anything", hits)
		}
	})
}

func TestTheIndexAnswersWithoutReadingLogs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLogs(map[string][]string{"a": {"filler", "修复数据库", `100% "NEAR" x*`}, "b": {"Ärger", "数量"}})
		path := indexPath(t)
		_, stop := start(t, path, l)
		settle()
		stop()
		l.takeReads()
		s, _ := start(t, path, l)
		s.allowance = 0 // so that FTS5 has to be asked
		settle()
		for query, want := range map[string][]string{
			"数": {"a:修复数据库", "b:数量"}, "数据": {"a:修复数据库"}, "据数": nil, "äRG": {"b:Ärger"},
			`% "near" X*`: {`a:100% "NEAR" x*`}, "_": nil, "数 OR 量": nil,
		} {
			same(t, query, find(t, s, query, "a", "b"), want)
		}
		same(t, "reads", l.takeReads(), 0)
	})
}

func TestALogInAnOldFormatIsReadOnlyByASearch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLogs(map[string][]string{})
		s, _ := start(t, indexPath(t), l)
		l.with(func() { l.texts["old"] = []string{"a needle"} })
		s.Reconcile(Inventory{Version: 2, Sessions: map[string]Listed{"old": {Revision: cordis.RevisionOldFormat}}})
		settle()
		same(t, "reads by the index", l.takeReads(), 0)
		same(t, "hits", len(find(t, s, "needle", "old")), 1)
	})
}

func TestASessionOfManyBatchesIsIndexedWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLogs(map[string][]string{"a": {"needle", strings.Repeat("😀", batchBytes/4), "needle"}})
		s, _ := start(t, indexPath(t), l)
		settle()
		l.takeReads()
		same(t, "hits", find(t, s, "needle", "a"), []string{"a:needle", "a:needle"})
		same(t, "reads", l.takeReads(), 0)
	})
}

func TestAHugeMessageIsFoundAndRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLogs(map[string][]string{"a": {strings.Repeat("hay ", hugeBytes/4) + "needle"}, "b": {"huge"}, "c": {"needle"}})
		s, _ := start(t, indexPath(t), l)
		settle()
		s.allowance = 0
		l.takeReads()
		for query, want := range map[string]int{"needle": 2, "dl": 2, "huge": 1, "absent": 0} {
			same(t, query, len(find(t, s, query, "c", "b", "a")), want)
		}
		same(t, "reads", l.takeReads(), 0)
		l.with(func() { delete(l.texts, "a") })
		s.Reconcile(l.inventory())
		settle()
		same(t, "candidates", countCandidates(t, s.index, "absent", 0, math.MaxInt64), 0)
	})
}

func TestLimitsKeepTheBestSessionsAndTheOldestHits(t *testing.T) {
	l := newLogs(map[string][]string{"a": {"x1", "x2"}, "b": {"y", "x3 x4", "x5", "x6"}, "c": {"x7"}})
	result, err := New(Options{Source: l.source}).Find(t.Context(),
		Query{Text: "x", Sessions: inOrder("b", "gone", "a", "c"), PerSession: 2, Limit: 3, SnippetChars: 40})
	check(t, err)
	same(t, "result", result, Result{
		Hits: []Hit{{0, 2, "user", "x3 x4"}, {0, 4, "user", "x5"}, {2, 0, "user", "x1"}},
		Gone: []string{"gone"},
	})
}

func TestTouchesAreFoundAtOnceAndIndexedLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLogs(map[string][]string{"a": {"x1", "y"}})
		s, _ := start(t, indexPath(t), l)
		settle()
		l.takeReads()
		l.with(func() { l.texts["a"] = append(l.texts["a"], "x2") })
		for range 10 {
			s.Touch("a")
			time.Sleep(touchQuiet / 2)
		}
		same(t, "reads during the turn", l.takeReads(), 0)
		same(t, "hits", find(t, s, "x", "a"), []string{"a:x1", "a:x2"})
		same(t, "state", s.State(), State{Indexed: true, Waiting: 1})
		settle()
		same(t, "state", s.State(), State{Indexed: true, Sessions: 1})

		l.with(func() { l.texts["a"] = []string{"x3"} })
		s.Touch("a")
		same(t, "hits in a shorter log", find(t, s, "x", "a"), []string{"a:x3"})
		settle()
		same(t, "indexed hits in a shorter log", find(t, s, "x", "a"), []string{"a:x3"})
	})
}

func TestOnlySessionsAwaitingTheIndexAreCutShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLogs(map[string][]string{"a": {"x"}, "b": {"x"}, "c": {"x"}, "touched": {"x"}})
		l.delay = scanTime * 2 / 3
		q := Query{Text: "x", Sessions: inOrder("a", "b", "c", "touched")}
		for indexed, unsearched := range map[bool]int{true: 2, false: 0} {
			s := New(Options{Path: indexPath(t), Indexed: indexed, Source: l.source})
			s.Touch("touched")
			result, err := s.Find(t.Context(), q)
			check(t, err)
			same(t, "sessions with hits, and unsearched", []int{len(result.Hits), result.Unsearched}, []int{4 - unsearched, unsearched})
		}
	})
}

func TestAnUnreadableLogHidesNoOtherAndIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLogs(map[string][]string{"a": {"x"}, "b": {"x"}})
		l.failures["a"] = errors.New("torn log")
		s, _ := start(t, indexPath(t), l)
		settle()
		q := Query{Text: "x", Sessions: inOrder("a", "b"), SnippetChars: 40}
		result, err := s.Find(t.Context(), q)
		check(t, err)
		same(t, "result", result, Result{Hits: []Hit{{1, 0, "user", "x"}}, Unreadable: []string{"a"}})

		l.with(func() { l.failures["a"] = cordis.ErrUnreachable })
		_, err = s.Find(t.Context(), q)
		same(t, "a lost Harness is an error", errors.Is(err, cordis.ErrUnreachable), true)

		l.with(func() { clear(l.failures) })
		settle()
		same(t, "state", s.State(), State{Indexed: true, Sessions: 2})
	})
}

func TestARareWordIsFoundWhereverTheIndexLacksIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLogs(map[string][]string{"hay": {"hay"}, "indexed": {"needle"}, "touched": {"hay"}, "more hay": {"hay"}})
		s, _ := start(t, indexPath(t), l)
		settle()
		l.with(func() { l.texts["touched"], l.texts["added"] = []string{"hay", "pin"}, []string{"pin"} })
		s.Touch("touched")
		s.allowance = 0
		sessions := inOrder("hay", "added", "indexed", "more hay", "touched")
		sessions.added = []string{"added", "not searched"}
		result, err := s.Find(t.Context(), Query{Text: "pin", Sessions: sessions, SnippetChars: 40})
		check(t, err)
		same(t, "hits", result.Hits, []Hit{{1, 0, "user", "pin"}, {4, 2, "user", "pin"}})
	})
}

func TestTheNewestSessionsAreIndexedFirstAndFoundFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLogs(map[string][]string{})
		s, _ := start(t, indexPath(t), l)
		inventory := Inventory{Version: 2, Sessions: map[string]Listed{}}
		var newestFirst []string
		l.with(func() {
			for age := range 2 * readsPerPlan {
				id := fmt.Sprint(age)
				l.texts[id], newestFirst = []string{"x"}, append(newestFirst, id)
				inventory.Sessions[id] = Listed{Revision: "1", UpdatedAt: time.Now().Add(-time.Duration(age) * time.Second).UnixMilli()}
			}
		})
		s.Reconcile(inventory)
		settle()
		same(t, "in the order of their ids", slices.SortedFunc(maps.Keys(s.index.entries), func(a, b string) int {
			return cmp.Compare(s.index.entries[a].number, s.index.entries[b].number)
		}), newestFirst)
	})
}
