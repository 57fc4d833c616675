package relay

import (
	"context"

	"dsh-mcp/sidecar/internal/server/toolkit"
)

// facts are what a caller of setup_doctor may have checked.
var facts = []struct{ name, checkID, claim, remedy string }{
	{"nodeExecutableExists", "node-executable", "The launcher's program exists.", "Give the absolute path of Node or of dsh-mcp."},
	{"relayEntryExists", "relay-entry", "The proxy's entry exists.", "Give the path of an installed entry."},
	{"configParentWritable", "config-parent", "The client's config directory is writable.", "Make the directory, or choose another scope."},
	{"brokerReachable", "broker", "The relay answers.", "Start the Harness, then run dsh-mcp doctor."},
	{"hostReachable", "host", "The Harness answers.", "Start it with dsh --profile web."},
	{"workspaceExists", "workspace", "The workspace exists.", "Make the directory and register it in the Harness."},
	{"modelAvailable", "model", "The model is on offer.", "Choose one from list_capabilities."},
	{"permissionAvailable", "permission", "The permission preset is on offer.", "Choose one from list_capabilities."},
	{"targetWebProfile", "web-profile", "The profile has the web server.", "Use the web profile."},
	{"bundleInstalled", "bundle", "The bundle is installed.", "Install it with dsh plugin --profile web add."},
	{"httpRouteReachable", "http-route", "The HTTP route answers.", "Read lastError in relay-status.json."},
	{"tokenFileSecure", "token-file", "Only the user can read the token file.", "Set the file's mode to 0600."},
	{"authorityOwnerHealthy", "authority-owner", "The process in relay-status.json is alive.", "Restart the Harness."},
	{"recursiveConfigurationAbsent", "recursive-config", "The Harness is not a client of this relay.", "Remove the relay from the Harness's own MCP servers."},
}

func factsParam() toolkit.Param {
	fields := make([]toolkit.Param, len(facts))
	for i, fact := range facts {
		fields[i] = toolkit.Boolean(fact.name, fact.claim)
	}
	return toolkit.Object("facts", "What you have checked. A fact left out is skipped.", fields...)
}

type setupCheck struct {
	ID          string `json:"id"`
	Status      string `json:"status"`
	Summary     string `json:"summary"`
	Remediation string `json:"remediation,omitempty"`
}

type setupReport struct {
	SchemaVersion int          `json:"schemaVersion"`
	Client        string       `json:"client"`
	Scope         string       `json:"scope"`
	Status        string       `json:"status"`
	PlanReady     bool         `json:"planReady"`
	Checks        []setupCheck `json:"checks"`
	Plan          setupPlan    `json:"plan"`
}

func judgeSetup(ctx context.Context, call *toolkit.Call, in setupInput) (setupReport, error) {
	plan, err := planSetup(ctx, call, in)
	report := setupReport{SchemaVersion: 1, Client: in.Client, Scope: in.Scope, Status: "healthy", PlanReady: plan.Ready, Plan: plan}
	report.add("setup-plan", true, plan.Ready, "The plan is ready.", "Mend what the plan's issues name.")
	for _, fact := range facts {
		holds, checked := in.Facts[fact.name]
		report.add(fact.checkID, checked, holds, fact.claim, fact.remedy)
	}
	return report, err
}

func (r *setupReport) add(id string, checked, holds bool, claim, remedy string) {
	check := setupCheck{ID: id, Status: "pass", Summary: claim}
	switch {
	case !checked:
		check.Status, check.Summary = "skipped", "Not checked: "+claim
		if r.Status == "healthy" {
			r.Status = "degraded"
		}
	case !holds:
		check.Status, check.Summary, check.Remediation = "fail", "Not so: "+claim, remedy
		r.Status = "blocked"
	}
	r.Checks = append(r.Checks, check)
}
