package simulation

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"dsh-mcp/sidecar/internal/harness/fake"
)

type fault struct {
	name  string
	share int
	// inject reports whether the fault came about.
	inject func(*injector) bool
}

var faults = []fault{
	{"kills before a write", 5, func(i *injector) bool { return i.killAtWrite(false) }},
	{"kills after a write", 5, func(i *injector) bool { return i.killAtWrite(true) }},
	{"kills after a call", 4, func(i *injector) bool { return i.atCall(fake.Fault{Then: i.kill}) }},
	{"kills at any time", 1, always((*injector).kill)},
	{"reloads", 2, always(func(i *injector) { i.reload() })},
	{"lost calls", 3, func(i *injector) bool { return i.atCall(fake.Fault{Lose: true}) }},
	{"lost replies", 3, func(i *injector) bool { return i.atCall(fake.Fault{LoseReply: true}) }},
	{"late calls", 2, func(i *injector) bool { return i.atCall(fake.Fault{Delay: i.upTo(8 * time.Second)}) }},
	{"late replies", 2, func(i *injector) bool { return i.atCall(fake.Fault{DelayReply: i.upTo(8 * time.Second)}) }},
	{"spells of dropped notices", 2, always(func(i *injector) { i.endWithin(3*time.Second, i.harness.DropNotices()) })},
	{"spells of a full disk", 2, always((*injector).fillDisk)},
	{"dropped connections", 2, always(func(i *injector) { i.DropConnections() })},
	{"crashes of the Harness", 1, always((*injector).crash)},
	{"small jumps of the clock forward", 1, jump(5 * time.Second)},
	{"small jumps of the clock back", 2, jump(-5 * time.Second)},
	{"large jumps of the clock forward", 1, jump(15 * 24 * time.Hour)},
	{"large jumps of the clock back", 1, jump(-15 * 24 * time.Hour)},
}

func always(inject func(*injector)) func(*injector) bool {
	return func(i *injector) bool {
		inject(i)
		return true
	}
}

// jump moves the wall clock by a fiftieth of most, or more.
func jump(most time.Duration) func(*injector) bool {
	return always(func(i *injector) {
		by := most / 50 * time.Duration(1+i.random.IntN(50))
		i.logger.Info("the clock jumps", "by", by)
		i.clock.Jump(by)
	})
}

type injector struct {
	*world
	random *rand.Rand
	// spells are the faults that last, and so overlap with the next.
	spells sync.WaitGroup
}

func (i *injector) upTo(most time.Duration) time.Duration {
	return time.Duration(1 + i.random.Int64N(int64(most)))
}

func (i *injector) endWithin(most time.Duration, end func()) {
	length := i.upTo(most)
	i.spells.Go(func() {
		time.Sleep(length)
		end()
	})
}

func (i *injector) kill() { i.sidecar.Load().kill() }

func (i *injector) fillDisk() {
	i.diskFull.Add(1)
	mended := i.FullDisk()
	i.endWithin(4*time.Second, func() {
		i.diskFull.Add(-1)
		mended()
	})
}

func (i *injector) crash() {
	i.Outage(func() {
		i.harness.Crash()
		i.kill()
		time.Sleep(i.upTo(2 * time.Second))
		i.harness.Restart()
	})
}

// trap springs at one of the next few chances.
type trap struct {
	left   atomic.Int32
	sprung chan struct{}
}

func (i *injector) newTrap(chances int32) *trap {
	t := &trap{sprung: make(chan struct{})}
	t.left.Store(1 + i.random.Int32N(chances))
	return t
}

func (t *trap) springs() bool {
	if t.left.Add(-1) != 0 {
		return false
	}
	close(t.sprung)
	return true
}

// await reports whether the trap sprang in time.
func (t *trap) await() bool {
	select {
	case <-t.sprung:
	case <-time.After(5 * time.Second):
	}
	return t.left.Swap(-1) <= 0
}

func (i *injector) killAtWrite(committed bool) bool {
	t := i.newTrap(6)
	i.onCommit.Store(new(func() bool {
		if !t.springs() {
			return true
		}
		i.kill()
		return committed
	}))
	defer i.onCommit.Store(nil)
	return t.await()
}

// The calls that a fault may aim at. Reads would otherwise take nearly all of them.
var aims = [][]string{
	{"Prompt"}, {"Prompt"}, {"Create", "SelectModel", "SetPermission"}, {"Stop", "KillJobs", "Withdraw", "Answer"}, {"Log", "Work"}, nil,
}

func (i *injector) atCall(fault fake.Fault) bool {
	t, methods := i.newTrap(3), aims[i.random.IntN(len(aims))]
	defer i.harness.Intercept(func(call fake.Call) *fake.Fault {
		if methods != nil && !slices.Contains(methods, call.Method) || !t.springs() {
			return nil
		}
		i.logger.Info("the fault hits", "method", call.Method, "session", call.SessionID)
		return &fault
	})()
	return t.await()
}
