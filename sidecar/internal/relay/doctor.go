package relay

import (
	"context"
	"maps"
	"strings"

	dshmcp "dsh-mcp"
	"dsh-mcp/sidecar/internal/relay/relayfiles"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

type object = map[string]any

type diagnosis struct {
	OK bool `json:"ok"`
	// Problems say why OK is false.
	Problems         []string `json:"problems,omitempty"`
	Package          object   `json:"package"`
	Implementation   object   `json:"implementation"`
	Host             object   `json:"host"`
	WorkspacePolicy  object   `json:"workspacePolicy"`
	ProcessOwnership string   `json:"processOwnership"`
	State            object   `json:"state"`
}

// doctor asks the Harness and writes to the store. What fails is a finding, not an error.
func (t *tools) doctor(ctx context.Context, call *toolkit.Call, _ struct{}) (*diagnosis, error) {
	d := &diagnosis{
		Package:        object{"name": relayfiles.PackageName, "version": relayfiles.ContractVersion},
		Implementation: object{"name": "dsh-mcp", "version": dshmcp.Version()},
		Host:           object{}, ProcessOwnership: "external-host",
	}
	health := t.Engine.StoreHealth(ctx)
	d.State = object{
		"file": health.Path, "services": health.Services, "runs": health.Runs, "operations": health.Operations,
		"permissionLeases": health.OpenLeases, "recoveryWarning": nullable(strings.TrimSpace(health.Warning + "\n" + t.importWarning)),
	}
	if !health.OK {
		d.Problems = append(d.Problems, health.Error)
	}

	harness, err := t.Engine.Browse.Describe(ctx)
	if d.probe("the Harness at "+t.WebURL, err) {
		d.Host["version"], d.Host["cwd"] = harness.Version, harness.Cwd
		if models, err := t.Engine.Browse.Models(ctx); d.probe("the model catalog", err) {
			d.Host["provider"], d.Host["model"] = models.Default.Provider, models.Default.Model
		}
		maps.Copy(d.Host, harness.Native)
		if len(harness.Missing) > 0 {
			d.Host["missingServices"] = harness.Missing
		}
		_, err = t.Engine.Browse.PermissionPresets(ctx)
		d.probe("the permission presets", err)
	}
	d.Host["url"] = t.WebURL + "/"

	policy, err := t.listWorkspaces(ctx, call, struct{}{})
	archived := []string{}
	if d.probe("the workspace registry", err) {
		archived, err = t.Engine.Browse.ArchivedSessions(ctx, call.Caller)
		d.probe("the archive", err)
	}
	d.WorkspacePolicy = object{"mode": policy.Mode, "roots": policy.Roots, "registered": policy.Workspaces, "archivedSessionIds": archived}
	d.OK = len(d.Problems) == 0
	return d, nil
}

func (d *diagnosis) probe(what string, err error) (ok bool) {
	if err != nil {
		d.Problems = append(d.Problems, what+": "+err.Error())
	}
	return err == nil
}
