package fold_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/harness/mirror"
)

// harness is a host with one session. Its feed lags, and things happen in the middle of its reads,
// all on one goroutine, so that a seed names one interleaving.
type harness struct {
	cordis.Host
	random *rand.Rand
	agent  *agent
	// onDisk is what a kill leaves of the agent.
	onDisk  *agent
	live    bool
	calm    bool
	pending []cordis.Notice
	deliver func([]cordis.Notice)
}

var errLostRead = errors.New("the read was lost")

func (h *harness) Watch(_ context.Context, deliver func([]cordis.Notice)) error {
	h.deliver = deliver
	h.announce()
	return nil
}

func (h *harness) Log(_ context.Context, query cordis.LogQuery) (cordis.Log, error) {
	h.churn()
	read := h.seen().read(query.FromSeq)
	read.Live = h.live
	if h.churn(); !h.calm && h.random.IntN(10) == 0 {
		return cordis.Log{}, errLostRead
	}
	return read, nil
}

// seen is the agent as a read shows it. For a cold session, the Harness makes up the end of an open turn.
func (h *harness) seen() *agent {
	seen := h.agent.clone()
	if !h.live {
		seen.repair()
	}
	return seen
}

func (h *harness) tell(kind cordis.NoticeKind, event *cordis.Event) {
	h.pending = append(h.pending, cordis.Notice{Kind: kind, SessionID: "s", Header: &h.agent.header, Running: h.agent.running, Event: event})
}

func (h *harness) announce() {
	if h.tell(cordis.NoticeReset, nil); h.live {
		h.tell(cordis.NoticeLive, nil)
	}
}

func (h *harness) flush(count int) {
	batch := h.pending[:count]
	h.pending = h.pending[count:]
	h.deliver(batch)
}

func (h *harness) churn() {
	for !h.calm && h.random.IntN(3) > 0 {
		h.happen()
	}
}

func (h *harness) happen() {
	switch choice := h.random.IntN(40); {
	case choice < 12:
		h.flush(h.random.IntN(len(h.pending) + 1))
	case choice < 13: // The feed overflows.
		h.pending = nil
		h.announce()
	case choice < 14: // The Harness is killed, and later events reuse the seqs of lost ones.
		h.agent, h.live = h.onDisk.clone(), false
		h.announce()
	case choice < 18:
		h.onDisk = h.agent.clone()
	case choice < 19 && h.live && !h.agent.running:
		h.live = false
		h.tell(cordis.NoticeCold, nil)
	case choice < 30 && !h.live: // The feed omits what a wake logs.
		h.agent.repair()
		h.agent.log(cordis.Event{Type: cordis.EventResumed})
		h.live = true
		h.tell(cordis.NoticeLive, nil)
	default: // While the session is cold here, this is another Harness at work.
		from := len(h.agent.events)
		h.agent.step()
		for _, event := range h.agent.read(int64(from)).Events {
			if h.live {
				h.tell(cordis.NoticeEvent, &event)
			}
		}
	}
}

// settle lets the feed catch up, and compares the session with a replay of the whole log.
func (h *harness) settle(ctx context.Context, session *mirror.Session) (err error) {
	h.calm = true
	defer func() { h.calm = false }()
	h.flush(len(h.pending))
	// No event tells of an abandoned turn or of another Harness's work. The feed alone must bring all else.
	if h.agent.abandoned || !h.live {
		_, err = session.Refresh(ctx)
	} else {
		_, err = session.Next(ctx)
	}
	if err != nil {
		return err
	}
	seen := h.seen()
	session.View(func(state mirror.State) {
		err = errors.Join(sameState(state.Log, replay(seen.read(0))), seen.check(state.Log))
	})
	return err
}

func TestReadsAndLiveEventsAgreeUnderAnyInterleaving(t *testing.T) {
	for seed := range uint64(400) {
		h := &harness{random: rand.New(rand.NewPCG(seed, 1)), agent: newAgent(seed), live: true}
		h.onDisk = h.agent.clone()
		registry := mirror.New(h, mirror.Hooks{Wrote: func(string) {}, Outdated: func() {}})
		if err := registry.Watch(t.Context()); err != nil {
			t.Fatal(err)
		}
		for round := range 6 {
			h.churn()
			session, err := registry.Open(t.Context(), "s")
			if errors.Is(err, errLostRead) {
				continue
			} else if err != nil {
				t.Fatal(err)
			}
			for range h.random.IntN(8) {
				if h.churn(); h.random.IntN(2) == 0 {
					_, _ = session.Refresh(t.Context()) // A lost read must be made up for later.
				}
			}
			if err := h.settle(t.Context(), session); err != nil {
				t.Fatalf("seed %d, round %d: %v", seed, round, err)
			}
			session.Close()
		}
	}
}
