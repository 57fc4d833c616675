package evidence

import (
	"context"
	"time"

	"dsh-mcp/sidecar/internal/git"
)

// ScannedAt returns when the last scan of a run's files began.
func (r *Recorder) ScannedAt(ctx context.Context, runID string) (at time.Time, err error) {
	err = r.recordings.get(runID).use(ctx, scanLimit, func(_ context.Context, watch *git.Watch) error {
		at = time.Unix(0, watch.ScannedAt)
		return nil
	})
	return at, err
}
