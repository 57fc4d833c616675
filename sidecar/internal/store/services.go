package store

import "context"

// Service ties a workspace to an id that its runs bear. Its JSON form is a stored format.
type Service struct {
	ID          string `json:"id"`
	WorkspaceID string `json:"workspaceId"`
	Path        string `json:"path"`
	AttachedAt  int64  `json:"attachedAt"`
	// StoppedAt is zero while new runs in the workspace join the service.
	StoppedAt int64 `json:"stoppedAt,omitempty"`
	// BrowserOpened and BrowserError are how the last try at opening its page went.
	BrowserOpened bool   `json:"browserOpened,omitempty"`
	BrowserError  string `json:"browserError,omitempty"`
}

const (
	serviceByID    = `SELECT doc FROM services WHERE id = ?`
	runningService = `SELECT doc FROM services WHERE doc ->> '$.path' = ? AND doc -> '$.stoppedAt' IS NULL ORDER BY serial DESC LIMIT 1`
)

// Services returns every service, oldest first.
func (s *Store) Services(ctx context.Context) ([]Service, error) {
	return read[Service](ctx, s, `SELECT doc FROM services ORDER BY serial`)
}

// Service returns the service with that id.
func (s *Store) Service(ctx context.Context, id string) (Service, bool, error) {
	return first(read[Service](ctx, s, serviceByID, id))
}

// Service is [Store.Service] inside a write.
func (t *Tx) Service(id string) (Service, bool, error) {
	return first(records[Service](t.ctx, t.tx, serviceByID, id))
}

// RunningService returns the service of a directory that has not been stopped.
func (s *Store) RunningService(ctx context.Context, path string) (Service, bool, error) {
	return first(read[Service](ctx, s, runningService, path))
}

// RunningService is [Store.RunningService] inside a write.
func (t *Tx) RunningService(path string) (Service, bool, error) {
	return first(records[Service](t.ctx, t.tx, runningService, path))
}

// PutService adds or replaces a service.
func (t *Tx) PutService(service *Service) error {
	return t.put(service, `INSERT INTO services (id, doc) VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET doc = excluded.doc`, service.ID)
}
