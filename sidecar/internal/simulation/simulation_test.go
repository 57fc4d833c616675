package simulation

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"dsh-mcp/internal/soak"
)

var (
	faultCount = flag.Int("faults", 100, "how many faults TestSimulation injects")
	firstSeed  = flag.Uint64("seed", 1, "the seed of its first episode")
	journal    = flag.String("journal", "", "a path to which a failed episode adds its seed, to write its faults and all logs there")
)

// episodeFaults is how many faults one seed has. Short episodes keep a failure quick to replay.
const episodeFaults = 50

// TestSimulation runs one episode after another, each with the next seed. A seed fixes the faults,
// their times and the stories, but not the order of goroutines that wake at one instant.
func TestSimulation(t *testing.T) {
	var mu sync.Mutex
	total := soak.Tally{}
	t.Cleanup(func() { t.Log(total) })
	for n := range uint64((*faultCount + episodeFaults - 1) / episodeFaults) {
		seed := *firstSeed + n
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				tally := episode(t, seed)
				mu.Lock()
				defer mu.Unlock()
				for name, count := range tally {
					total[name] += count
				}
			})
		})
	}
}

var panicLine = regexp.MustCompile(`.*panic.*`)

func episode(t *testing.T, seed uint64) soak.Tally {
	var w *world
	// This runs once the world has stopped.
	t.Cleanup(func() {
		for _, line := range panicLine.FindAllString(w.journal.String(), -1) {
			t.Errorf("broken: %s\n%s", soak.NoExit, line)
		}
		if t.Failed() {
			t.Logf("to replay it: make simulate SEED=%d FAULTS=%d", seed, episodeFaults)
		}
		if t.Failed() && *journal != "" {
			_ = os.WriteFile(fmt.Sprint(*journal, "-", seed), []byte(w.journal.String()+strings.Join(w.harness.ExportLogs(), "\n")), 0o600)
		}
	})
	w = newWorld(t, seed)
	for _, name := range []string{"a", "b", "c", "d"} {
		w.addCaller("mcp-"+name, soak.Main)
	}
	w.addCaller("relay-a", soak.Relay)
	w.addCaller("relay-b", soak.Relay)
	w.Begin()

	i, injected := &injector{world: w, random: rand.New(rand.NewPCG(seed, 0))}, soak.Tally{}
	for _, next := range soak.Deal(i.random, faults, func(f fault) int { return f.share }, 10*episodeFaults) {
		if injected["faults"] == episodeFaults || len(w.Broken()) > 0 {
			break
		}
		// At times so soon that it hits the recovery from the last.
		time.Sleep(i.upTo([]time.Duration{80 * time.Millisecond, 400 * time.Millisecond, 1500 * time.Millisecond}[i.random.IntN(3)]))
		if w.logger.Info("next fault", "kind", next.name); next.inject(i) {
			injected["faults"]++
			injected["faults: "+next.name]++
		}
	}
	i.spells.Wait()
	w.Finish()
	if broken := w.Broken(); len(broken) > 0 {
		broken.Report(t)
		return injected
	}
	// Whatever was left going has time to show.
	time.Sleep(time.Minute)
	logs := w.logs()
	w.Check(logs).Report(t)
	tally := w.Tally(logs)
	maps.Copy(tally, injected)
	return tally
}
