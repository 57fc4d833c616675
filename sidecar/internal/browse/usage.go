package browse

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/store"
)

// The ways to group usage.
const (
	ByDay    = "day"
	ByRepo   = "repo"
	ByClient = "client"
	ByModel  = "model"
)

// Spent is the tokens of some runs.
type Spent struct {
	Name string `json:"name,omitempty"`
	Runs int    `json:"runs"`
	cordis.Usage
}

func (s *Spent) add(usage cordis.Usage) { s.Runs, s.Usage = s.Runs+1, fold.AddUsage(s.Usage, usage) }

// Usage sums the tokens of the runs that have ended since a time and that the caller may see. Days
// come newest first, and other groups by their uncached tokens, most first.
func (b *Browser) Usage(ctx context.Context, caller access.Caller, since int64, by string) (groups []Spent, total Spent, err error) {
	spendings, err := b.Store.SpendingSince(ctx, since, b.onlyRunsOf(caller))
	sums, repositories := map[string]Spent{}, map[string]string{}
	nameOf := func(spending *store.Spending) string {
		switch by {
		case ByRepo:
			if repositories[spending.Folder] == "" {
				repositories[spending.Folder] = file.Checkout(filepath.Clean(spending.Folder))
			}
			return repositories[spending.Folder]
		case ByClient:
			return spending.CallerID
		case ByModel:
			return cmp.Or(spending.Model, "none")
		default:
			return time.UnixMilli(spending.FinishedAt).Format(time.DateOnly)
		}
	}
	for i := range spendings {
		name := nameOf(&spendings[i])
		sum := sums[name]
		sum.Name = name
		sum.add(spendings[i].Usage)
		total.add(spendings[i].Usage)
		sums[name] = sum
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b Spent) int {
		if by == ByDay {
			return cmp.Compare(b.Name, a.Name)
		}
		return cmp.Or(cmp.Compare(b.Input+b.CacheWrite+b.Output, a.Input+a.CacheWrite+a.Output), cmp.Compare(a.Name, b.Name))
	}), total, err
}
