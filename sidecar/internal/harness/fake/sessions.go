package fake

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strconv"

	"dsh-mcp/cordis"
)

func (c *Conn) Sessions(ctx context.Context) ([]cordis.Session, error) {
	return get(ctx, c, "Sessions", "", func() (rows []cordis.Session, _ error) {
		for _, s := range c.h.sessions {
			row := cordis.Session{Header: s.header, Title: s.title(), UpdatedAt: s.header.CreatedAt, Running: s.running, Live: s.live, Blank: s.lastTurn == 0}
			row.CreatedAt, row.SeedLength = 0, 0
			for _, e := range s.log {
				if e.Type == cordis.EventUserMessage && e.Message.Source == sourceUser {
					row.UpdatedAt = max(row.UpdatedAt, e.Time)
				}
			}
			rows = append(rows, row)
		}
		return rows, nil
	})
}

func (s *session) title() string {
	if i := slices.IndexFunc(s.log, func(e entry) bool { return e.Type == cordis.EventTitle }); i >= 0 {
		return s.log[i].Value
	}
	return ""
}

func (c *Conn) Revisions(ctx context.Context) (map[string]string, error) {
	return get(ctx, c, "Revisions", "", func() (map[string]string, error) {
		revisions := map[string]string{}
		for _, s := range c.h.sessions {
			revisions[s.header.ID] = strconv.Itoa(len(s.log))
		}
		return revisions, nil
	})
}

func (c *Conn) Revision(ctx context.Context, sessionID string) (string, error) {
	return get(ctx, c, "Revision", sessionID, func() (string, error) {
		if s := c.h.byID[sessionID]; s != nil && !s.live {
			return strconv.Itoa(len(s.log)), nil
		}
		return "", nil
	})
}

// pageBytes is how much text ends a page of a log.
const pageBytes = 512 << 10

func (c *Conn) Log(ctx context.Context, query cordis.LogQuery) (cordis.Log, error) {
	return get(ctx, c, "Log", query.SessionID, func() (cordis.Log, error) {
		s, err := c.h.find(query.SessionID)
		if err != nil {
			return cordis.Log{}, err
		}
		if query.Durable {
			s.flush()
		}
		log := cordis.Log{Header: s.header, NextSeq: int64(len(s.log)), Live: s.live, Running: s.running}
		size := 0
		for _, e := range s.log[min(max(query.FromSeq, 0), log.NextSeq):] {
			if query.OnePage && size >= pageBytes {
				log.NextSeq, log.More = e.Seq, true
				break
			}
			if size += len(e.chat.Text); e.Type != "" {
				log.Events = append(log.Events, trimmed(e.Event, query))
			}
		}
		return log, nil
	})
}

func (c *Conn) Create(ctx context.Context, asked cordis.NewSession) (cordis.Header, error) {
	return get(ctx, c, "Create", "", func() (cordis.Header, error) {
		preset, err := presetOrDefault(asked.AgentPreset)
		header := cordis.Header{Cwd: cmp.Or(asked.Cwd, c.h.Cwd), AgentPreset: preset}
		if err != nil {
			return header, err
		}
		filed := &workspace{}
		if asked.WorkspaceID != "" {
			if filed, err = c.h.workspace(asked.WorkspaceID); err != nil {
				return header, err
			}
			header.Cwd = filed.Path
		}
		if err := os.MkdirAll(header.Cwd, 0o755); err != nil {
			return header, refusal("internal", "%v", err)
		}
		s := c.h.add(header, nil)
		s.setPermission(defaultPermission)
		filed.sessionIDs = append(filed.sessionIDs, s.header.ID)
		return s.header, nil
	})
}

func (c *Conn) Fork(ctx context.Context, sessionID string) (cordis.Header, error) {
	return get(ctx, c, "Fork", sessionID, func() (cordis.Header, error) {
		source, err := c.h.find(sessionID)
		if err != nil {
			return cordis.Header{}, err
		}
		for i, e := range slices.Backward(source.log) {
			if e.Type == cordis.EventTurnEnd {
				s := c.h.add(cordis.Header{Cwd: source.header.Cwd, AgentPreset: source.header.AgentPreset, ParentID: sessionID}, source.log[:i+1])
				s.emit(cordis.Event{Type: cordis.EventResumed})
				return s.header, nil
			}
		}
		return cordis.Header{}, refusal("fork-unavailable", "session %q has no completed turn to fork from", sessionID)
	})
}

func (c *Conn) Prompt(ctx context.Context, prompt cordis.Prompt) error {
	return c.do(ctx, "Prompt", prompt.SessionID, func() error { return c.h.prompt(prompt) })
}

func (h *Harness) prompt(prompt cordis.Prompt) error {
	if len(prompt.Content) == 0 {
		return refusal("bad-request", "a prompt needs content")
	}
	s, err := h.wake(prompt.SessionID)
	if err != nil {
		return err
	}
	m := h.newMessage(sourceUser, "")
	m.RequestID = prompt.RequestID
	for _, part := range prompt.Content {
		if name := cmp.Or(s.choice, &defaultModel).Model; part.Type == cordis.PartImage && name != ImageModel {
			return &cordis.Error{Code: "attachment-error", Message: "Model " + name + " does not support image input.", Details: map[string]any{"reason": "MODEL_DOES_NOT_SUPPORT_IMAGES"}}
		}
		m.text += part.Text
	}
	s.send(m, prompt.Steer)
	s.flush()
	return nil
}

func (c *Conn) Withdraw(ctx context.Context, sessionID, messageID string) error {
	_, err := woken(ctx, c, "Withdraw", sessionID, func(s *session) (any, error) {
		s.withdraw(func(m message) bool { return m.MessageID == messageID })
		return nil, nil
	})
	return err
}

// woken is get for a call that wakes its session.
func woken[T any](ctx context.Context, c *Conn, method, sessionID string, work func(*session) (T, error)) (T, error) {
	return get(ctx, c, method, sessionID, func() (none T, _ error) {
		s, err := c.h.wake(sessionID)
		if err != nil {
			return none, err
		}
		return work(s)
	})
}
