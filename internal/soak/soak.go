// Package soak is the part that the two fault tests share: callers that work through seeded stories
// and retry as clients would, and the checker that then holds what they were told against the
// Harness's own logs. It shares no code with the sidecar.
//
// e2e/faults injects faults around the real Harness, and sidecar/internal/simulation around the
// in-memory one.
package soak

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"dsh-mcp/internal/model"
)

// The settings that the stories count on.
const (
	// Slots is maxConcurrentTurns. There must be more callers than that.
	Slots = 4
	// JobGraceMs is jobGraceMs.
	JobGraceMs = 1500
)

// Patience is how long a caller keeps trying. It covers several outages in a row.
const Patience = 270 * time.Second

// Site is where the callers work.
type Site struct {
	// Workspace is the sessions' folder.
	Workspace string
	Model     *model.Model
	// Jobs returns the command lines of the jobs that are running.
	Jobs func() []string
	// Restart replaces the sidecar.
	Restart func()
}

// Soak is a set of callers, and what they have been told.
type Soak struct {
	site    Site
	seed    uint64
	callers []*caller
	working sync.WaitGroup
	// outages is odd while the Harness is down.
	outages atomic.Int64
	// fullDisks counts the spells of a full disk that are under way, and filled all so far.
	fullDisks, filled atomic.Int64
	over, abandoned   atomic.Bool

	// mu guards the rest. A prompt belongs to its caller until that has finished.
	mu         sync.Mutex
	prompts    []*prompt
	granted    map[string]bool
	violations Violations
	tally      Tally
	connected  context.Context //nolint:containedctx // It stands for the callers' open connections.
	hangUp     context.CancelFunc
}

// New returns a soak without callers. The seed fixes each one's choices.
func New(site Site, seed uint64) *Soak {
	s := &Soak{site: site, seed: seed, granted: map[string]bool{}, tally: Tally{}}
	s.connected, s.hangUp = context.WithCancel(context.Background())
	return s
}

// Add adds a caller.
func (s *Soak) Add(name string, tools Vocabulary, link Link) {
	random := rand.New(rand.NewPCG(s.seed, uint64(len(s.callers)+1)))
	s.callers = append(s.callers, &caller{name: name, soak: s, link: link, tools: tools, random: random})
}

// Begin sets the callers to work, until [Soak.Finish].
func (s *Soak) Begin() {
	s.each(func(c *caller) {
		for first := true; first || !s.over.Load(); first = false {
			c.play(stories[c.random.IntN(len(stories))])
			time.Sleep(c.moment())
		}
	})
}

// Finish lets each caller end its story. Each then goes on in all its sessions, which shows that none
// is still held, and sends all its requests once more. No slot, job or worktree may be left after that.
func (s *Soak) Finish() {
	s.over.Store(true)
	s.working.Wait()
	all := func(work func(*caller)) {
		if len(s.Broken()) == 0 {
			s.each(work)
			s.working.Wait()
		}
	}
	all((*caller).revisit)
	all((*caller).countSlots)
	if len(s.Broken()) > 0 {
		return
	}
	for _, job := range s.site.Jobs() {
		s.Broke(NothingHeld, "a job runs: %s", job)
	}
	// The next sidecar knows only what was stored, and clears up after those that were killed.
	s.site.Restart()
	all((*caller).repeat)
	all((*caller).countWorktrees)
}

// Abandon ends the callers wherever they are.
func (s *Soak) Abandon() {
	s.abandoned.Store(true)
	s.DropConnections()
	s.working.Wait()
}

func (s *Soak) each(work func(*caller)) {
	for _, c := range s.callers {
		s.working.Go(func() {
			defer c.link.Close()
			work(c)
		})
	}
}

// Outage runs down, during which the Harness goes and comes back. Runs under way may then fail.
func (s *Soak) Outage(down func()) {
	s.outages.Add(1)
	defer s.outages.Add(1)
	down()
}

// FullDisk says that the sidecar's store takes no writes, until mended is called. A cancel or an
// outcome is then in memory only, and dies with the sidecar.
func (s *Soak) FullDisk() (mended func()) {
	s.fullDisks.Add(1)
	s.filled.Add(1)
	// The sidecar tries again only every so often.
	return func() { time.AfterFunc(3*time.Second, func() { s.fullDisks.Add(-1) }) }
}

// DropConnections cuts off every call in flight.
func (s *Soak) DropConnections() {
	s.with(func() {
		s.hangUp()
		s.connected, s.hangUp = context.WithCancel(context.Background())
	})
}

func (s *Soak) connection() (ctx context.Context) {
	s.with(func() { ctx = s.connected })
	return ctx
}

func (s *Soak) with(use func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	use()
}

const callsAnswered = "calls answered"

func (s *Soak) count(what string) { s.with(func() { s.tally[what]++ }) }

// Broke records a violation.
func (s *Soak) Broke(rule Rule, format string, args ...any) {
	s.with(func() { s.violations.Add(rule, format, args...) })
}

// Broken returns the violations that have been seen without the logs.
func (s *Soak) Broken() (found Violations) {
	s.with(func() { found = slices.Clone(s.violations) })
	return found
}

// Progress returns how many calls have got through, and whether a rule is known to be broken.
func (s *Soak) Progress() (results int, broken bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tally[callsAnswered], len(s.violations) > 0
}

// Tally counts what a finished soak did.
func (s *Soak) Tally(logs *Logs) Tally {
	tally := maps.Clone(s.tally)
	tally["sessions"] = len(logs.Permissions)
	for _, p := range s.prompts {
		if tally["prompts"]++; p.told.runID != "" {
			tally["runs "+string(p.told.state)]++
			tally["runs with "+p.kind]++
		}
		if p.kind == aResume && len(logs.turns[p.key]) > 1 {
			tally["runs resumed"]++
		}
	}
	for _, outcome := range logs.decided {
		tally["approvals "+outcome]++
	}
	return tally
}

// Tally counts things by name.
type Tally map[string]int

// Deal returns count faults. Each stretch as long as the sum of their shares has each in its share.
func Deal[F any](random *rand.Rand, faults []F, share func(F) int, count int) []F {
	var dealt []F
	for len(dealt) < count {
		var deck []F
		for _, each := range faults {
			deck = append(deck, slices.Repeat([]F{each}, share(each))...)
		}
		random.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
		dealt = append(dealt, deck...)
	}
	return dealt[:count]
}

func (t Tally) String() (text string) {
	for _, name := range slices.Sorted(maps.Keys(t)) {
		text += fmt.Sprintf("\n%7d %s", t[name], name)
	}
	return text
}
