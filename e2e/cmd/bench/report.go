package main

import (
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"dsh-mcp/e2e/internal/rig"
)

// row is one measure. Its target is met if figure is no more than limit.
type row struct {
	name, subject, baseline string
	figure, limit           float64
	// unit is empty for a ratio.
	unit string
}

func ratio(name string, subject time.Duration, against string, baseline time.Duration, limit float64) row {
	return row{
		name: name, subject: duration(subject), baseline: against + " " + duration(baseline),
		figure: subject.Seconds() / baseline.Seconds(), limit: limit,
	}
}

// memory is the most that a process has ever had resident, with the pages of its binary.
func memory(t rig.T, name string, pid int, limit float64) row {
	return row{
		name: name, subject: significant(megabytes(t, pid, "RssAnon"), 3) + " MB private",
		figure: megabytes(t, pid, "VmHWM"), limit: limit, unit: " MB",
	}
}

func worst(rows []row) row {
	return slices.MaxFunc(rows, func(a, b row) int { return cmp.Compare(a.figure, b.figure) })
}

func (r row) met() bool { return r.figure <= r.limit }

// show writes the row's figure or limit. A small ratio reads better as a fraction.
func (r row) show(value float64) string {
	if value < 0.1 {
		return fmt.Sprintf("1/%.0f", 1/value)
	}
	// Rounding must not make a miss look like the limit.
	for digits := 3; ; digits++ {
		if text := significant(value, digits); value <= r.limit || text != significant(r.limit, digits) {
			return text + r.unit
		}
	}
}

func significant(value float64, digits int) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func duration(d time.Duration) string { return significant(d.Seconds()*1000, 3) + " ms" }

func table(rows []row) string {
	var text strings.Builder
	text.WriteString("| Measure | dsh-mcp | Baseline | Result | Target, at most |\n|---|--:|--:|--:|--:|\n")
	for _, r := range rows {
		result := r.show(r.figure)
		if !r.met() {
			result = "**" + result + ", missed**"
		}
		fmt.Fprintf(&text, "| %s | %s | %s | %s | %s |\n", r.name, r.subject, r.baseline, result, r.show(r.limit))
	}
	return text.String()
}

func machine(t rig.T) string {
	version := func(program string) string {
		return strings.TrimSpace(output(t, exec.Command(rig.Tools(t).Program(program), "--version")))
	}
	return fmt.Sprintf("Measured on %d cores of %s (%s-%s), with Harness %s, Node %s and %s.\n", runtime.NumCPU(),
		procField(t, "/proc/cpuinfo", "model name"), runtime.GOOS, runtime.GOARCH, version("dsh"), version("node"), runtime.Version())
}

// publish puts the results between their marks in docs/performance.md, and the chart beside it.
func publish(t rig.T, results, svg string) {
	const opening, closing = "<!-- results -->\n", "<!-- /results -->"
	path := filepath.Join(rig.Tools(t).Root, "docs", "performance.md")
	before, rest, opened := strings.Cut(rig.ReadFile(t, path), opening)
	_, after, closed := strings.Cut(rest, closing)
	if !opened || !closed {
		t.Fatalf("%s lacks the marks %q and %q, so it was left alone", path, opening, closing)
	}
	rig.WriteFile(t, path, before+opening+results+closing+after)
	rig.WriteFile(t, strings.TrimSuffix(path, ".md")+".svg", svg)
	t.Logf("\nWrote docs/performance.md and docs/performance.svg.")
}
