package relay

import (
	"cmp"
	"context"
	"time"

	"github.com/google/uuid"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/store"
)

// attach returns an allowed workspace's running service, which it makes if there is none.
func (t *tools) attach(ctx context.Context, workspace cordis.Workspace) (store.Service, error) {
	workspace, err := t.Engine.Browse.Register(ctx, workspace)
	if err != nil {
		return store.Service{}, err
	}
	service, found, err := t.Engine.Store.RunningService(ctx, workspace.Path)
	if err != nil || (found && service.WorkspaceID == workspace.ID) {
		return service, err
	}
	err = t.Engine.Store.Write(ctx, func(tx *store.Tx) (err error) {
		if service, found, err = tx.RunningService(workspace.Path); err != nil {
			return err
		}
		if !found {
			service = store.Service{ID: uuid.NewString(), Path: workspace.Path, AttachedAt: time.Now().UnixMilli()}
		}
		// A directory that was registered anew has another id.
		service.WorkspaceID = workspace.ID
		return tx.PutService(&service)
	})
	return service, err
}

// detach stops a service. Its runs go on.
func (t *tools) detach(ctx context.Context, id string) (store.Service, error) {
	return t.editService(ctx, id, func(service *store.Service) { service.StoppedAt = cmp.Or(service.StoppedAt, time.Now().UnixMilli()) })
}

// noteBrowser records how opening a service's page went.
func (t *tools) noteBrowser(ctx context.Context, id string, failure error) (store.Service, error) {
	return t.editService(ctx, id, func(service *store.Service) {
		if service.BrowserOpened, service.BrowserError = failure == nil, ""; failure != nil {
			service.BrowserError = failure.Error()
		}
	})
}

// service returns a service, or fails with [fault.NotFound].
func (t *tools) service(ctx context.Context, id string) (store.Service, error) {
	return foundService(t.Engine.Store.Service(ctx, id))
}

func (t *tools) editService(ctx context.Context, id string, edit func(*store.Service)) (service store.Service, err error) {
	err = t.Engine.Store.Write(ctx, func(tx *store.Tx) (err error) {
		if service, err = foundService(tx.Service(id)); err != nil {
			return err
		}
		edit(&service)
		return tx.PutService(&service)
	})
	return service, err
}

func foundService(service store.Service, found bool, err error) (store.Service, error) {
	if err == nil && !found {
		err = fault.New(fault.NotFound, "there is no such service; list the services for their ids")
	}
	return service, err
}
