package fake

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"dsh-mcp/cordis"
)

type workspace struct {
	cordis.Workspace
	sessionIDs []string
}

func (w *workspace) record() cordis.Workspace {
	record := w.Workspace
	record.SessionCount = len(w.sessionIDs)
	return record
}

func (h *Harness) workspace(id string) (*workspace, error) {
	if i := slices.IndexFunc(h.workspaces, func(w *workspace) bool { return w.ID == id }); i >= 0 {
		return h.workspaces[i], nil
	}
	return nil, refusal("workspace-not-found", "workspace %q not found", id)
}

func (c *Conn) Workspaces(ctx context.Context) ([]cordis.Workspace, error) {
	return get(ctx, c, "Workspaces", "", func() (records []cordis.Workspace, _ error) {
		for _, w := range c.h.workspaces {
			records = append(records, w.record())
		}
		return records, nil
	})
}

func (c *Conn) WorkspaceSessions(ctx context.Context, workspaceID string) ([]string, error) {
	return get(ctx, c, "WorkspaceSessions", "", func() ([]string, error) {
		w, err := c.h.workspace(workspaceID)
		if err != nil {
			return nil, err
		}
		return slices.Clone(w.sessionIDs), nil
	})
}

func (c *Conn) RegisterWorkspace(ctx context.Context, path string) (cordis.Workspace, error) {
	return get(ctx, c, "RegisterWorkspace", "", func() (cordis.Workspace, error) {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			return cordis.Workspace{}, refusal("workspace-invalid-path", "cannot register %q: it is no directory", path)
		}
		if i := slices.IndexFunc(c.h.workspaces, func(w *workspace) bool { return w.Path == path }); i >= 0 {
			return c.h.workspaces[i].record(), nil
		}
		w := &workspace{Workspace: cordis.Workspace{ID: c.h.newID("workspace"), Path: path, Title: filepath.Base(path)}}
		c.h.workspaces = append(c.h.workspaces, w)
		return w.record(), nil
	})
}

func (c *Conn) Archived(ctx context.Context) ([]string, error) {
	return get(ctx, c, "Archived", "", func() ([]string, error) { return slices.Clone(c.h.archived), nil })
}

// Archive stops nothing, as on rc.8.
func (c *Conn) Archive(ctx context.Context, sessionID string, _ bool) error {
	return c.do(ctx, "Archive", sessionID, func() error {
		_, err := c.h.find(sessionID)
		if err == nil && !slices.Contains(c.h.archived, sessionID) {
			c.h.archived = append(c.h.archived, sessionID)
		}
		return err
	})
}

func (c *Conn) Unarchive(ctx context.Context, sessionID string) error {
	return c.do(ctx, "Unarchive", sessionID, func() error {
		c.h.archived = slices.DeleteFunc(c.h.archived, func(id string) bool { return id == sessionID })
		return nil
	})
}
