// Package review words a read-only review of a checkout's pending work, and reads its findings.
package review

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git"
)

// MaxFiles is the most files that one review names.
const MaxFiles = 500

// severities go from the worst down.
var severities = []string{"critical", "high", "medium", "low"}

var schema = json.RawMessage(`{"type":"object","required":["summary","findings"],"properties":{"summary":{"type":"string"},` +
	`"findings":{"type":"array","items":{"type":"object","required":["severity","file","line","problem"],"properties":{` +
	`"severity":{"enum":["` + strings.Join(severities, `","`) + `"]},"file":{"type":"string"},` +
	`"line":{"type":"integer","minimum":0},"problem":{"type":"string"}}}}}}`)

const brief = `Review a change to this repository. Change nothing.

%s Read an untracked file whole. The change is in these files:

%s
Read enough of the code around it to be sure. Report the faults that this change brings: wrong results, lost data,
security holes, races, missing tests. Leave out matters of taste. Give each finding its severity, its file from the
repository's root, its line there (0 for a deleted file), and the problem with its remedy. If there are none, say so.`

// Request is a review as arguments of dsh_run_prompt.
type Request struct {
	Prompt           string          `json:"prompt"`
	Cwd              string          `json:"cwd"`
	PermissionPreset string          `json:"permissionPreset"`
	OutputSchema     json.RawMessage `json:"outputSchema"`
}

// Plan returns the review of what [git.PendingWork] finds.
func Plan(ctx context.Context, cwd, base string) (Request, error) {
	work, err := git.PendingWork(ctx, cwd, strings.TrimSpace(base))
	switch {
	case err != nil:
		return Request{}, err
	case len(work.Files) == 0:
		return Request{}, fault.New(fault.NotFound, "there is nothing to review in %s; to review commits, name an earlier base, such as HEAD~1", work.Root)
	case len(work.Files) > MaxFiles:
		return Request{}, fault.New(fault.LimitExceeded,
			"%d files have changed in %s, and a review takes %d at most; name a later base, or have git ignore what is generated", len(work.Files), work.Root, MaxFiles)
	}
	var files strings.Builder
	for _, file := range work.Files {
		fmt.Fprintf(&files, "- %q (%s)\n", file.Path, file.Status)
	}
	howToRead := "The repository has no commit yet, so every line is new."
	if work.Base != "" {
		howToRead = fmt.Sprintf("`git diff --submodule=diff %s -- FILE` shows what changed in a tracked file or a whole submodule; "+
			"for a file in a submodule, use `git diff HEAD` there.", work.Base)
	}
	return Request{Prompt: fmt.Sprintf(brief, howToRead, &files), Cwd: work.Root, PermissionPreset: access.ReadOnly, OutputSchema: schema}, nil
}

// Report is a review's answer.
type Report struct {
	Summary  string
	Findings []Finding
}

// Finding is one fault. Its Line is 0 if it has none.
type Finding struct {
	Severity, File, Problem string
	// Line is a float because JSON Schema takes 3.0 for an integer.
	Line float64
}

// Read returns the report in a run's output, with the worst findings first.
func Read(output json.RawMessage) (Report, error) {
	var report Report
	err := json.Unmarshal(output, &report)
	slices.SortStableFunc(report.Findings, func(a, b Finding) int {
		return cmp.Or(slices.Index(severities, a.Severity)-slices.Index(severities, b.Severity), cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return report, err
}
