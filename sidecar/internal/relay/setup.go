package relay

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"strings"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/client/setup"
	"dsh-mcp/sidecar/internal/relay/relayfiles"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

type setupInput struct {
	Client, Scope, Platform           string
	HomeDirectory, WorkspaceDirectory string
	NodeExecutable, RelayEntry        string
	EndpointDescriptor                string
	Environment                       map[string]string
	Facts                             map[string]bool
}

type setupPlan struct {
	Ready           bool `json:"ready"`
	WriteAuthorized bool `json:"writeAuthorized"`
	Detection       struct {
		Client            string         `json:"client"`
		Scope             string         `json:"scope"`
		Supported         bool           `json:"supported"`
		AlreadyConfigured bool           `json:"alreadyConfigured"`
		ExistingServerIDs []string       `json:"existingServerIds"`
		Location          *setupLocation `json:"location,omitempty"`
		Issues            []setupIssue   `json:"issues"`
	} `json:"detection"`
	Launcher *setupLauncher `json:"launcher,omitempty"`
	Patch    *setupPatch    `json:"patch,omitempty"`
	Issues   []setupIssue   `json:"issues"`
	Actions  []setupAction  `json:"actions"`
}

type setupLocation struct {
	Path      string   `json:"path"`
	Format    string   `json:"format"`
	Selector  []string `json:"selector"`
	ManagedBy string   `json:"managedBy"`
	Dialect   string   `json:"dialect,omitempty"`
}

type setupLauncher struct {
	Transport   string            `json:"transport"`
	Command     string            `json:"command"`
	Args        []string          `json:"args"`
	Environment map[string]string `json:"environment"`
	Resolution  string            `json:"resolution"`
}

type setupPatch struct {
	Client    string         `json:"client"`
	Scope     string         `json:"scope"`
	Target    *setupLocation `json:"target"`
	Operation string         `json:"operation"`
	ServerID  string         `json:"serverId"`
	Value     any            `json:"value"`
	Snippet   string         `json:"snippet"`
}

type setupIssue struct {
	Code     string `json:"code"`
	Severity string `json:"severity"`
	Message  string `json:"message"`
}

type setupAction struct {
	Kind        string `json:"kind"`
	Target      string `json:"target"`
	Description string `json:"description"`
}

func issue(code, message string) setupIssue {
	return setupIssue{Code: code, Severity: "error", Message: message}
}

var placeIssues = []struct {
	err  error
	code string
}{
	{setup.ErrScopeUnsupported, "SCOPE_UNSUPPORTED"},
	{setup.ErrHomeNotAbsolute, "HOME_NOT_ABSOLUTE"},
	{setup.ErrWorkspaceRequired, "WORKSPACE_REQUIRED"},
	{setup.ErrWorkspaceNotAbsolute, "WORKSPACE_NOT_ABSOLUTE"},
}

func planSetup(_ context.Context, _ *toolkit.Call, in setupInput) (setupPlan, error) {
	client, _ := setup.Lookup(in.Client) // The enum is the table's.
	place := setup.Place{
		Scope: setup.Scope(in.Scope), Platform: in.Platform, Home: in.HomeDirectory, Workspace: in.WorkspaceDirectory,
		Dialect: setup.OpenCodeV2, ServerID: relayfiles.PackageName,
	}
	location, err := client.Locate(place)
	// Codex reads a project's file only once the project is trusted, which a plan cannot know.
	if in.Client == access.Codex && place.Scope != setup.User {
		err = errors.Join(err, setup.ErrScopeUnsupported)
	}

	plan := setupPlan{Issues: []setupIssue{}, Actions: []setupAction{}}
	for _, known := range placeIssues {
		if errors.Is(err, known.err) {
			plan.Issues = append(plan.Issues, issue(known.code, known.err.Error()+" for "+client.Title))
		}
	}
	found := &plan.Detection
	found.Client, found.Scope, found.Supported = in.Client, in.Scope, err == nil
	found.ExistingServerIDs, found.Issues = []string{}, plan.Issues
	if err == nil {
		found.Location = &setupLocation{
			Path: location.Path, Format: string(location.Format), Selector: location.Selector,
			ManagedBy: "structured-patch", Dialect: string(location.Dialect),
		}
		if in.Client == access.ClaudeCode {
			found.Location.ManagedBy = "client-cli"
		}
	}
	launcher, issues := in.launcher(place)
	if plan.Issues = append(plan.Issues, issues...); len(plan.Issues) > 0 {
		return plan, nil
	}

	entry := setup.Launcher{Command: launcher.Command, Args: launcher.Args, Env: launcher.Environment}
	plan.Ready, plan.Launcher = true, launcher
	plan.Patch = &setupPatch{
		Client: in.Client, Scope: in.Scope, Target: found.Location, Operation: "upsert", ServerID: place.ServerID, Value: location.Value(entry),
	}
	plan.Actions = append(plan.Actions, setupAction{
		Kind: "review-config-patch", Target: location.Path, Description: "Show the patch to the user, and merge it into this file only with their consent.",
	})
	plan.Patch.Snippet, err = location.Snippet(entry)
	return plan, err
}

var (
	ourBinary  = regexp.MustCompile(`(?i)(^|[\\/])dsh-mcp(\.exe)?$`)
	nodeBinary = regexp.MustCompile(`(?i)(^|[\\/])node(js)?(\.exe)?$`)
	javaScript = regexp.MustCompile(`(?i)\.[cm]?js$`)
)

// proxyArguments make the proxy of those launchers of ours that are something else without them.
var proxyArguments = map[string][]string{"dsh-mcp.mjs": {"stdio", "--relay"}, "dsh-mcp-stdio.mjs": {"--relay"}}

func (in setupInput) launcher(place setup.Place) (*setupLauncher, []setupIssue) {
	launcher := &setupLauncher{
		Transport: "stdio", Command: in.NodeExecutable, Args: []string{in.RelayEntry}, Resolution: "absolute-node",
		Environment: map[string]string{"DSH_RELAY_CLIENT_PRINCIPAL_ID": in.Client + ":" + in.Scope},
	}
	maps.Copy(launcher.Environment, in.Environment)
	launcher.Environment["DSH_RELAY_ENDPOINT_DESCRIPTOR"] = in.EndpointDescriptor

	var issues []setupIssue
	need := func(ok bool, code, message string) {
		if !ok {
			issues = append(issues, issue(code, message))
		}
	}
	need(place.IsAbs(in.EndpointDescriptor), "DESCRIPTOR_NOT_ABSOLUTE", "endpointDescriptor must be an absolute path")
	for _, path := range []string{in.RelayEntry, in.NodeExecutable} {
		if ourBinary.MatchString(path) {
			launcher.Command, launcher.Args, launcher.Resolution = path, []string{"stdio", "--relay"}, "absolute-binary"
			need(place.IsAbs(path), "LAUNCHER_ENTRY_NOT_ABSOLUTE", "the path of dsh-mcp must be absolute")
			return launcher, issues
		}
	}
	launcher.Args = append(launcher.Args, proxyArguments[in.RelayEntry[strings.LastIndexAny(in.RelayEntry, `\/`)+1:]]...)
	need(place.IsAbs(in.NodeExecutable), "LAUNCHER_NODE_NOT_ABSOLUTE", "nodeExecutable must be an absolute path")
	need(nodeBinary.MatchString(in.NodeExecutable), "LAUNCHER_NOT_NODE", "nodeExecutable must be node itself, not a shell or package runner")
	need(place.IsAbs(in.RelayEntry), "LAUNCHER_ENTRY_NOT_ABSOLUTE", "relayEntry must be an absolute path")
	need(javaScript.MatchString(in.RelayEntry), "LAUNCHER_ENTRY_NOT_JAVASCRIPT", "relayEntry must be a .js, .mjs or .cjs file, or the dsh-mcp binary")
	return launcher, issues
}
