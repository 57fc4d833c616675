package store

import (
	"context"
	"encoding/json"
	"math"
	"path/filepath"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/run"
)

// RunFilter selects runs for [Store.NewestRuns]. An empty field selects all.
type RunFilter struct {
	// Verdicts must not be empty. "" stands for the runs that have not ended.
	Verdicts []run.Verdict
	CallerID string
	// Folder selects the runs whose own is this one or lies in it.
	Folder   string
	IDPrefix string
	// Since leaves out the ended runs that started before it.
	Since int64
}

// RunCursor is a place in the order of [Store.NewestRuns]. The zero value is the start.
type RunCursor struct{ StartedAt, Serial int64 }

// folderKey ends in a separator, so that the folders in one are a range of the index.
func folderKey(folder string) string {
	const separator = string(filepath.Separator)
	return strings.TrimSuffix(folder, separator) + separator
}

// NewestRuns returns up to limit runs after a cursor, newest first and without their answers. It
// merges the newest few of each verdict and folder, so its cost does not grow with the number of runs.
func (s *Store) NewestRuns(ctx context.Context, filter RunFilter, after RunCursor, limit int) ([]ListedRun, error) {
	const lastCharacter = "\U0010FFFF"
	if after == (RunCursor{}) {
		after.StartedAt = math.MaxInt64
	}
	prefix := ""
	if filter.Folder != "" {
		prefix = folderKey(filter.Folder)
	}
	index, mine, folders, narrowed := "runs_by_verdict", "", "SELECT ''", ""
	if filter.CallerID != "" {
		mine = "caller_id = ?2 AND"
	}
	switch {
	case filter.IDPrefix != "":
		index, narrowed = "sqlite_autoindex_runs_1", mine+" id >= ?5 AND id < ?5 || ?4 AND folder >= ?3 AND folder < ?3 || ?4 AND"
	case filter.CallerID != "" || filter.Folder != "":
		if index = "runs_by_folder"; filter.CallerID != "" {
			index = "runs_by_caller"
		}
		next := "SELECT min(folder) FROM runs INDEXED BY " + index + " WHERE " + mine + " folder < ?3 || ?4 AND folder "
		folders = next + ">= ?3 UNION ALL SELECT (" + next + "> name) FROM folders WHERE name IS NOT NULL"
		narrowed = mine + " folder = name AND"
	}
	verdicts, err := json.Marshal(filter.Verdicts)
	if err != nil {
		return nil, err
	}
	runs, err := read[ListedRun](ctx, s, `
		WITH RECURSIVE folders(name) AS (`+folders+`)
		SELECT json_set(json_remove(doc, '$.outcome.answers', '$.outcome.thoughts', '$.outcome.output', '$.outputSchema'),
			'$.serial', serial, '$.folder', folder)
		FROM runs WHERE serial IN (
			SELECT found.serial FROM folders CROSS JOIN json_each(?1) AS wanted CROSS JOIN runs AS found
			WHERE found.serial IN (
				SELECT serial FROM runs INDEXED BY `+index+` WHERE `+narrowed+` verdict = wanted.value AND session_id != ''
				AND started_at BETWEEN iif(wanted.value = '', 0, ?6) AND ?7 AND (started_at < ?7 OR serial < ?8)
				ORDER BY started_at DESC, serial DESC LIMIT ?9)
			ORDER BY found.started_at DESC, found.serial DESC LIMIT ?9)
		ORDER BY started_at DESC, serial DESC`,
		string(verdicts), filter.CallerID, prefix, lastCharacter, filter.IDPrefix, filter.Since, after.StartedAt, after.Serial, limit)
	for i := range runs {
		runs[i].Folder = filepath.Clean(runs[i].Folder)
	}
	return runs, err
}

// Spending is the tokens of one ended run.
type Spending struct {
	FinishedAt int64
	CallerID   string
	Folder     string
	Model      string
	Usage      cordis.Usage
}

// SpendingSince returns that of each run that has ended since a time, of one caller or with "" of all.
func (s *Store) SpendingSince(ctx context.Context, since int64, callerID string) ([]Spending, error) {
	return read[Spending](ctx, s, `SELECT json_object('finishedAt', finished_at, 'callerId', caller_id, 'folder', folder,
			'model', doc -> '$.outcome.digest.model', 'usage', doc -> '$.outcome.digest.usage')
		FROM runs WHERE finished_at >= ?1 AND session_id != '' AND ?2 IN ('', caller_id)`, since, callerID)
}
