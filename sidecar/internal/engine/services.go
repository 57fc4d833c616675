package engine

import (
	"cmp"
	"context"

	"github.com/google/uuid"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/store"
)

// Attach returns an allowed workspace's running service, which it makes if there is none.
func (e *Engine) Attach(ctx context.Context, workspace cordis.Workspace) (store.Service, error) {
	workspace, err := e.Register(ctx, workspace)
	if err != nil {
		return store.Service{}, err
	}
	service, found, err := e.store.RunningService(ctx, workspace.Path)
	if err != nil || (found && service.WorkspaceID == workspace.ID) {
		return service, err
	}
	err = e.store.Write(ctx, func(t *store.Tx) (err error) {
		if service, found, err = t.RunningService(workspace.Path); err != nil {
			return err
		}
		if !found {
			service = store.Service{ID: uuid.NewString(), Path: workspace.Path, AttachedAt: nowMs()}
		}
		// A directory that was registered anew has another id.
		service.WorkspaceID = workspace.ID
		return t.PutService(&service)
	})
	return service, err
}

// Detach stops a service. Its runs go on.
func (e *Engine) Detach(ctx context.Context, id string) (store.Service, error) {
	return e.editService(ctx, id, func(service *store.Service) { service.StoppedAt = cmp.Or(service.StoppedAt, nowMs()) })
}

// NoteBrowser records how opening a service's page went.
func (e *Engine) NoteBrowser(ctx context.Context, id string, failure error) (store.Service, error) {
	return e.editService(ctx, id, func(service *store.Service) {
		if service.BrowserOpened, service.BrowserError = failure == nil, ""; failure != nil {
			service.BrowserError = failure.Error()
		}
	})
}

// Service returns a service, or fails with [fault.NotFound].
func (e *Engine) Service(ctx context.Context, id string) (store.Service, error) {
	return foundService(e.store.Service(ctx, id))
}

// Services lists the services, stopped ones too.
func (e *Engine) Services(ctx context.Context) ([]store.Service, error) { return e.store.Services(ctx) }

func (e *Engine) editService(ctx context.Context, id string, edit func(*store.Service)) (service store.Service, err error) {
	err = e.store.Write(ctx, func(t *store.Tx) (err error) {
		if service, err = foundService(t.Service(id)); err != nil {
			return err
		}
		edit(&service)
		return t.PutService(&service)
	})
	return service, err
}

func foundService(service store.Service, found bool, err error) (store.Service, error) {
	if err == nil && !found {
		err = fault.New(fault.NotFound, "there is no such service; list the services for their ids")
	}
	return service, err
}
