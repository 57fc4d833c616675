package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"dsh-mcp/e2e/internal/rig"
)

// sampler does its work once, and returns the time that counts.
type sampler func() time.Duration

func timed(work func()) sampler {
	return func() time.Duration {
		began := time.Now()
		work()
		return time.Since(began)
	}
}

// burst is the median of that many samples taken back to back.
func burst(count int, sample sampler) sampler {
	return func() time.Duration {
		samples := make([]time.Duration, count)
		for i := range samples {
			samples[i] = sample()
		}
		return median(samples)
	}
}

// interleave returns each sampler's median over that many rounds, after warm-up rounds that do not
// count. A round takes one sample of each, on an idle machine, and every other round goes backwards.
func (l *lab) interleave(warmUp, rounds int, samplers ...sampler) []time.Duration {
	samples := make([][]time.Duration, len(samplers))
	for round := range warmUp + rounds {
		for i := range samplers {
			if round%2 == 1 {
				i = len(samplers) - 1 - i
			}
			l.settle()
			samples[i] = append(samples[i], samplers[i]())
		}
	}
	medians := make([]time.Duration, len(samplers))
	for i := range medians {
		medians[i] = median(samples[i][warmUp:])
	}
	return medians
}

func median(samples []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// cpuTime sums a process's threads, whose counts are in nanoseconds while its own is in ticks.
func cpuTime(pid int) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid)) // the pattern is sound
	for _, thread := range threads {
		stat, _ := os.ReadFile(thread) // a thread may end meanwhile
		running, _, _ := strings.Cut(string(stat), " ")
		nanoseconds, _ := strconv.ParseInt(running, 10, 64)
		total += time.Duration(nanoseconds)
	}
	return total
}

// megabytes returns one of a process's memory figures.
func megabytes(t rig.T, pid int, name string) float64 {
	var kibibytes float64
	_, err := fmt.Sscan(procField(t, fmt.Sprintf("/proc/%d/status", pid), name), &kibibytes)
	rig.Must(t, err)
	return kibibytes * 1024 / 1e6
}

// procField returns the value of a "name: value" line, or "" if there is none.
func procField(t rig.T, path, name string) string {
	for line := range strings.Lines(rig.ReadFile(t, path)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
