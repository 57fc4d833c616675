// Command bench is "make bench": it measures the bundle beside its baselines on the real Harness.
// A whole run rewrites the table and the chart of docs/performance.md, which has the method.
// With arguments, it runs only the groups of rows that they name, and writes nothing.
package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"dsh-mcp/e2e/internal/rig"
)

// group is some rows that are measured together.
type group struct {
	name    string
	measure func(*lab) []row
}

// groups are in the order that they run: each leaves the Harnesses fit for those after it.
var groups = []group{
	{"idle", idleMemory},
	{"turn", trivialTurns},
	{"worktree", worktree},
	{"apply", apply},
	{"delegation", delegation},
	{"git", turnInRepository},
	{"concurrent", concurrentTurns},
	{"chunks", chunkedTurn},
	{"call", cheapCall},
	{"bridge", bridgeStart},
	{"bridge-memory", bridgeMemory},
	{"answer", largeAnswer},
	{"restart", restart},
	{"tail", tail},
	{"list", listing},
	{"search", searching},
	{"start", startAmongRuns},
	{"inbox", inbox},
	{"memory", loadedMemory},
	{"boot", boot},
	{"scale", scale},
}

func main() {
	chosen, err := choose(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if runtime.GOOS != "linux" {
		fmt.Fprintln(os.Stderr, "bench: CPU time and memory are read from /proc, so it runs on Linux only")
		os.Exit(2)
	}
	os.Exit(rig.Program(func(t rig.T) {
		began := time.Now()
		l := newLab(t)
		var rows []row
		for _, group := range chosen {
			t.Logf("%4.0f s  %s", time.Since(began).Seconds(), group.name)
			rows = append(rows, group.measure(l)...)
		}
		t.Logf("%4.0f s  done", time.Since(began).Seconds())
		results := table(rows) + "\n" + machine(t)
		fmt.Print("\n", results)
		if len(chosen) == len(groups) {
			publish(t, results, chart(rows))
		}
	}))
}

// choose returns the groups that the arguments name, or all.
func choose(arguments []string) ([]group, error) {
	wanted := strings.Fields(strings.ToLower(strings.ReplaceAll(strings.Join(arguments, " "), ",", " ")))
	var names []string
	var chosen []group
	for _, group := range groups {
		names = append(names, group.name)
		if len(wanted) == 0 || slices.Contains(wanted, group.name) {
			chosen = append(chosen, group)
		}
	}
	for _, name := range wanted {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("there are no rows called %q; choose from %s", name, strings.Join(names, " "))
		}
	}
	return chosen, nil
}
