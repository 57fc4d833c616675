//go:build linux

package faults_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/soak"
)

var (
	faultCount = flag.Int("faults", 25, "how many faults TestSeededFaults injects")
	firstSeed  = flag.Uint64("seed", 1, "the seed of its first episode")
)

// episodeFaults is the most that one Harness gets. Its every boot and list is slower as its sessions
// add up, and a failure should be quick to replay.
const episodeFaults = 250

type fault struct {
	name string
	// share is how many of each 25 faults are of this kind.
	share  int
	inject func(*injector)
}

var faults = []fault{
	{"kill the sidecar", 7, (*injector).killSidecar},
	{"pause the sidecar", 3, (*injector).pauseSidecar},
	{"hang the sidecar", 1, (*injector).hangSidecar},
	{"reload the config", 4, func(i *injector) { i.reload(i.t) }},
	{"kill the sidecar in a reload", 2, (*injector).killInReload},
	{"drop the connections", 6, func(i *injector) { i.DropConnections() }},
	{"kill the Harness", 1, func(i *injector) { i.restartHarness(syscall.SIGKILL, -1) }},
	{"kill or stop the Harness", 1, (*injector).endHarness},
}

type injector struct {
	*world
	t      *testing.T
	random *rand.Rand
}

func (i *injector) dawdle(mostMs int) {
	time.Sleep(time.Duration(i.random.IntN(mostMs)) * time.Millisecond)
}

func (i *injector) killSidecar() { signal(i.t, sidecarOf(i.t, i.Harness), syscall.SIGKILL) }

func (i *injector) pauseSidecar() {
	pid := sidecarOf(i.t, i.Harness)
	signal(i.t, pid, syscall.SIGSTOP)
	i.dawdle(1500)
	signal(i.t, pid, syscall.SIGCONT)
}

func (i *injector) hangSidecar() {
	pid := sidecarOf(i.t, i.Harness)
	signal(i.t, pid, syscall.SIGSTOP)
	awaitExit(i.t, i.Harness, pid)
}

func (i *injector) killInReload() {
	old := i.Endpoint(i.t).Get("instanceId").Str
	i.WriteConfig(i.t, i.config())
	i.dawdle(600)
	i.killSidecar()
	i.AwaitEndpoint(i.t, func(endpoint gjson.Result) bool { return endpoint.Get("instanceId").Str != old })
}

// endHarness stops the Harness as a user would, or kills it while its sidecar is paused and so behind.
func (i *injector) endHarness() {
	if i.random.IntN(2) == 0 {
		i.restartHarness(syscall.SIGTERM, 0)
		return
	}
	// One that is paused before it has run at all could not know to wake up.
	if pid := sidecarOf(i.t, i.Harness); i.Endpoint(i.t).Get("sidecarPid").Int() == int64(pid) {
		signal(i.t, pid, syscall.SIGSTOP)
	}
	i.dawdle(1000)
	i.restartHarness(syscall.SIGKILL, -1)
}

func (i *injector) restartHarness(signal os.Signal, wantCode int) {
	// With both killed at once, nobody would be left to remove a starting sidecar's socket.
	sidecarOf(i.t, i.Harness)
	i.Outage(func() {
		i.pid.Store(0)
		if code := i.Signal(i.t, signal); code != wantCode {
			i.Broke(soak.NoExit, "the Harness ended with %d on %v", code, signal)
		}
		i.killOrphans(i.t)
		i.Boot(i.t)
		i.pid.Store(int64(i.PID()))
	})
}

// awaitWork lets some calls through, or at times none, so that a fault hits the recovery from the
// last. It reports whether the run is worth going on with.
func (i *injector) awaitWork() bool {
	before, broken := i.Progress()
	enough := before + max(0, i.random.IntN(14)-1)
	rig.AwaitWithin(i.t, 2*soak.Patience, "the callers to make progress", func() bool {
		var results int
		results, broken = i.Progress()
		return results >= enough || broken || !i.Running()
	})
	i.dawdle(200)
	return !broken && i.Running()
}

// TestSeededFaults is the soak. Each episode has the next seed, which fixes its faults and stories,
// but not how they interleave.
func TestSeededFaults(t *testing.T) {
	t.Parallel()
	for seed, left := *firstSeed, *faultCount; left > 0; seed, left = seed+1, left-episodeFaults {
		count := min(left, episodeFaults)
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("to replay it: make soak SEED=%d FAULTS=%d", seed, count)
				}
			})
			episode(t, seed, count)
		})
	}
}

func episode(t *testing.T, seed uint64, count int) {
	w := newWorld(t, seed)
	w.addDirect("mcp-a", soak.Main)
	w.addDirect("mcp-b", soak.Main)
	w.addDirect("relay-a", soak.Relay)
	w.addDirect("relay-b", soak.Relay)
	w.addBridged(t, "bridge", soak.Main, "stdio")
	w.addBridged(t, "proxy", soak.Relay, "stdio", "--relay")
	w.Begin()
	injecting, injected := &injector{world: w, t: t, random: rand.New(rand.NewPCG(seed, 0))}, soak.Tally{}
	for number, next := range soak.Deal(injecting.random, faults, func(f fault) int { return f.share }, count) {
		if !injecting.awaitWork() {
			break
		}
		next.inject(injecting)
		injected[next.name]++
		if number%25 == 24 {
			t.Logf("seed %d: %d faults", seed, number+1)
		}
	}
	if checkRunning(w.Harness).Report(t); !t.Failed() {
		w.Finish()
	}
	if w.Broken().Report(t); t.Failed() {
		return
	}
	checkRunning(w.Harness).Report(t)

	// A kill lets the Harness save nothing more, so the logs are what a crash would have left.
	w.Kill(t)
	checkRemains(w.Harness, w.tmp, rig.Patience).Report(t)
	logs := readLogs(t, w.Harness)
	w.Check(logs).Report(t)
	t.Log(injected, w.Tally(logs))
}
