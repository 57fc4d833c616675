package browse

import (
	"context"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/approval"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/harness/mirror"
)

// RequestsQuery asks for open requests: one session's, or those of the sessions that Filter selects.
type RequestsQuery struct {
	Filter
	SessionID string
	// Settled adds the decided ones.
	Settled bool
	// Scan is how many sessions' logs are read beyond those with an open request; Limit bounds the result.
	Scan, Limit int
}

// SessionRequests is what one session has asked.
type SessionRequests struct {
	Listed
	Pending []approval.Pending
	Settled fold.Decisions
}

// Requests is the answer to a [RequestsQuery].
type Requests struct {
	Sessions         []SessionRequests
	Scanned, Visible int
	// Unreadable has the sessions whose logs the Harness could not read.
	Unreadable []string
	// More means that Limit cut the list.
	More bool
}

// Requests lists approvals and questions. Open ones are known from the feed, so none is missed
// however old its session.
func (b *Browser) Requests(ctx context.Context, caller access.Caller, query RequestsQuery) (Requests, error) {
	var result Requests
	candidates := []Listed{{}}
	candidates[0].ID = query.SessionID
	if query.SessionID == "" {
		v, err := b.visibleSessions(ctx, caller, query.Filter)
		if err != nil {
			return result, err
		}
		v.keep(func(row *mirror.Entry) bool { return !row.Subagent })
		result.Visible, candidates = len(v.rows), b.worthReading(ctx, v, query.Scan)
	}
	for i := range candidates {
		found, err := b.requestsOf(ctx, caller, &candidates[i], query.Settled)
		if fault.Is(err, cordis.CodeSessionNotFound) {
			continue
		}
		// One damaged log must not hide the other sessions' requests.
		if code := cordis.CodeOf(err); query.SessionID == "" && code != "" && code != cordis.CodeUnavailable {
			result.Unreadable = append(result.Unreadable, candidates[i].ID)
			continue
		}
		if err != nil {
			return result, err
		}
		result.Scanned++
		if len(found.Pending)+len(found.Settled.Approvals)+len(found.Settled.Answers) == 0 {
			continue
		}
		if result.More = len(result.Sessions) == query.Limit; result.More {
			break
		}
		result.Sessions = append(result.Sessions, found)
	}
	return result, nil
}

// worthReading returns every session with an open request and then, up to scan in all, the
// running ones and the newest.
func (b *Browser) worthReading(ctx context.Context, v *view, scan int) []Listed {
	asking := map[string]bool{}
	for _, request := range b.Mirror.Requests("") {
		row, _ := b.Mirror.Row(request.SessionID)
		asking[row.RootID] = true
	}
	var first, running, rest []*mirror.Entry
	for _, row := range v.rows {
		switch {
		case asking[row.ID]:
			first = append(first, row)
		case row.Running:
			running = append(running, row)
		case len(rest) < scan:
			rest = append(rest, row)
		}
	}
	rows := slices.Concat(first, running, rest)
	listed := make([]Listed, min(len(rows), max(scan, len(first))))
	for i := range listed {
		listed[i] = b.titled(ctx, v, rows[i])
	}
	return listed
}

func (b *Browser) requestsOf(ctx context.Context, caller access.Caller, listed *Listed, settled bool) (SessionRequests, error) {
	found := SessionRequests{Listed: *listed}
	session, err := b.Auth.OpenAuthorized(ctx, caller, listed.ID, false)
	if err != nil {
		return found, err
	}
	defer session.Close()
	if settled {
		session.View(func(state mirror.State) { found.Settled = state.Decisions })
	}
	found.Pending, err = b.Approvals.PendingIn(ctx, caller, session.Session)
	return found, err
}
