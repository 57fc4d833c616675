package webapi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/cordis/internal/wire"
)

// row is an entry of session.list. A frame that announces a session has the same fields.
type row struct {
	SessionID, Cwd, AgentPreset, ParentSessionID, Origin string

	UpdatedAt      int64
	Running, Blank bool
	Projections    projections
}

type projections struct {
	AsOfSeq int64
	Values  struct {
		Title       string
		Permissions struct{ CurrentValue string }
		ImageLimits cordis.ImageLimits
		Goal        goalState
	}
}

func (r *row) header() cordis.Header {
	return cordis.Header{ID: r.SessionID, Cwd: r.Cwd, AgentPreset: r.AgentPreset, ParentID: r.ParentSessionID, Subagent: r.Origin == "subagent"}
}

func (h *host) rows(ctx context.Context) ([]row, error) {
	ctx, cancel := wire.Bound(ctx, wire.ListLimit)
	defer cancel()
	list, err := call[struct{ Items []row }](ctx, h, "session.list", fields{})
	return list.Items, err
}

func (h *host) row(ctx context.Context, sessionID string) (row, error) {
	rows, err := h.rows(ctx)
	if i := slices.IndexFunc(rows, func(r row) bool { return r.SessionID == sessionID }); i >= 0 {
		return rows[i], nil
	}
	return row{}, cmp.Or[error](err, &cordis.Error{Code: cordis.CodeSessionNotFound, Message: fmt.Sprintf("session %q not found", sessionID)})
}

func (h *host) Sessions(ctx context.Context) ([]cordis.Session, error) {
	rows, err := h.rows(ctx)
	sessions := make([]cordis.Session, len(rows))
	for i, r := range rows {
		_, live := h.states.Load(r.SessionID)
		sessions[i] = cordis.Session{
			Header: r.header(), Title: r.Projections.Values.Title, UpdatedAt: r.UpdatedAt,
			Running: r.Running, Live: live || r.Running, Blank: r.Blank,
		}
	}
	return sessions, err
}

func (h *host) Revisions(ctx context.Context) (map[string]string, error) {
	rows, err := h.rows(ctx)
	revisions := make(map[string]string, len(rows))
	for _, r := range rows {
		revisions[r.SessionID] = fmt.Sprintf("%d:%d", r.UpdatedAt, r.Projections.AsOfSeq)
	}
	return revisions, err
}

func (h *host) Revision(context.Context, string) (string, error) { return "", nil }

func (h *host) Create(ctx context.Context, session cordis.NewSession) (cordis.Header, error) {
	created, err := call[row](ctx, h, "session.create", session)
	if err != nil {
		return cordis.Header{}, err
	}
	log, err := h.Log(ctx, cordis.LogQuery{SessionID: created.SessionID})
	return log.Header, err
}

func (h *host) Fork(ctx context.Context, sessionID string) (cordis.Header, error) {
	forked, err := call[row](ctx, h, "session.fork", fields{"sessionId": sessionID})
	if err != nil {
		return cordis.Header{}, err
	}
	log, err := h.Log(ctx, cordis.LogQuery{SessionID: forked.SessionID})
	return log.Header, err
}

func (h *host) Prompt(ctx context.Context, prompt cordis.Prompt) error {
	mode := "queue"
	if prompt.Steer {
		mode = "steer"
	}
	_, err := callAs[json.RawMessage](ctx, h, prompt.RequestID, "session.prompt", fields{"sessionId": prompt.SessionID, "mode": mode, "content": prompt.Content})
	if err != nil {
		return err
	}
	return h.flush(ctx, prompt.SessionID)
}

// flush puts a session on disk by asking for the headers of its export, the only request that does.
func (h *host) flush(ctx context.Context, sessionID string) error {
	ctx, cancel := wire.Bound(ctx, wire.CallLimit)
	defer cancel()
	export := h.base.JoinPath("api", "session.export")
	export.RawQuery = url.Values{"sessionId": {sessionID}}.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, export.String(), nil)
	if err != nil {
		return err
	}
	response, err := h.client.Do(request)
	if err != nil {
		return fmt.Errorf("storing the session: %w at %s: %w", cordis.ErrUnreachable, h.base, err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return &cordis.Error{Code: cordis.CodeNotStored, Message: "the Harness did not confirm that the session is on disk: " + response.Status}
	}
	return nil
}

// wake resumes a cold session by asking for its models, the only call that changes nothing else.
func (h *host) wake(ctx context.Context, sessionID string) error {
	return h.do(ctx, "session.models", fields{"sessionId": sessionID})
}

func (h *host) Withdraw(ctx context.Context, sessionID, messageID string) error {
	if err := h.wake(ctx, sessionID); err != nil {
		return err
	}
	return except("queue-item-not-found", h.do(ctx, "session.updateQueue", fields{"sessionId": sessionID, "itemId": messageID, "action": fields{"kind": "remove"}}))
}
