package relay

import (
	"cmp"
	"context"

	"github.com/google/uuid"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/server/toolkit"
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
			service = store.Service{ID: uuid.NewString(), Path: workspace.Path, AttachedAt: clock.NowMs()}
		}
		// A directory that was registered anew has another id.
		service.WorkspaceID = workspace.ID
		return tx.PutService(&service)
	})
	return service, err
}

// detach stops a service. Its runs go on.
func (t *tools) detach(ctx context.Context, id string) (store.Service, error) {
	return t.editService(ctx, id, func(service *store.Service) { service.StoppedAt = cmp.Or(service.StoppedAt, clock.NowMs()) })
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

// serviceView is Relay's Service, which is also the form in which Relay stored one.
type serviceView struct {
	ServiceID      string  `json:"serviceId"`
	WorkspaceID    string  `json:"workspaceId"`
	Workspace      string  `json:"workspace"`
	Status         string  `json:"status"`
	WebURL         string  `json:"webUrl"`
	BrowserOpened  bool    `json:"browserOpened"`
	BrowserError   *string `json:"browserError"`
	ManagedProcess bool    `json:"managedProcess"`
	ProcessID      *int    `json:"processId"`
	AttachedAt     string  `json:"attachedAt"`
	StoppedAt      *string `json:"stoppedAt"`
}

func (t *tools) viewService(service *store.Service) serviceView {
	view := serviceView{
		ServiceID: service.ID, WorkspaceID: service.WorkspaceID, Workspace: service.Path, Status: running, WebURL: t.WebURL + "/",
		BrowserOpened: service.BrowserOpened, BrowserError: nullable(service.BrowserError),
		AttachedAt: timestamp(service.AttachedAt), StoppedAt: nullable(timestamp(service.StoppedAt)),
	}
	if service.StoppedAt != 0 {
		view.Status = "stopped"
	}
	return view
}

type serviceInput struct {
	Workspace, ServiceID string
	OpenBrowser          bool
}

func (t *tools) startService(ctx context.Context, call *toolkit.Call, in serviceInput) (serviceView, error) {
	workspace, err := t.allowedWorkspace(ctx, in.Workspace)
	if err != nil {
		return serviceView{}, err
	}
	service, err := t.attach(ctx, workspace)
	if err == nil && in.OpenBrowser {
		return t.openService(ctx, call, serviceInput{ServiceID: service.ID})
	}
	return t.viewService(&service), err
}

func (t *tools) openService(ctx context.Context, _ *toolkit.Call, in serviceInput) (serviceView, error) {
	if _, err := t.service(ctx, in.ServiceID); err != nil {
		return serviceView{}, err
	}
	service, err := t.noteBrowser(ctx, in.ServiceID, t.openBrowser(ctx, t.WebURL+"/"))
	return t.viewService(&service), err
}

func (t *tools) stopService(ctx context.Context, _ *toolkit.Call, in serviceInput) (serviceView, error) {
	service, err := t.detach(ctx, in.ServiceID)
	return t.viewService(&service), err
}

func (t *tools) listServices(ctx context.Context, _ *toolkit.Call, _ struct{}) (object, error) {
	services, err := t.Engine.Store.Services(ctx)
	views := make([]serviceView, len(services))
	for i := range services {
		views[i] = t.viewService(&services[i])
	}
	return object{"services": views}, err
}
