// Package relay is Harness Relay MCP's vocabulary: its tools, translated onto the engine.
package relay

import (
	"slices"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/client/setup"
	"dsh-mcp/sidecar/internal/relay/relayfiles"
	"dsh-mcp/sidecar/internal/server/answering"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const (
	maxWaitMs   = 30000
	maxKeyChars = 128
	maxPageRuns = 1000
)

var permissionPresets = []string{access.ReadOnly, access.WorkspaceWrite, access.FullAccess}

const instructions = "Delegate a task to DeepSeek Harness with start_run, or start_review for a read-only one. " +
	"Call wait_run until status is no longer running, then read assistantText. On needs_attention, attentionReason says " +
	"what is needed. Give each start an idempotencyKey, so that a retry cannot run the task twice."

var (
	runIDParam     = toolkit.String("runId", "The run's id.").Required()
	serviceIDParam = toolkit.String("serviceId", "The service's id.").Required()
	operationParam = toolkit.String("operationId", "The operation's id.").Required()
	workspaceParam = toolkit.String("workspace", "Absolute path of a registered workspace, or of a directory inside the allowed roots.").Required()
	browserParam   = toolkit.Boolean("openBrowser", "Also open the Harness page on the Harness's machine.").Default(false)
	keyParam       = toolkit.String("idempotencyKey", "Repeating a call with the same key returns the first call's run.").Range(1, maxKeyChars)

	promptParams = []toolkit.Param{
		toolkit.Text("task", "The prompt. Give this or content."),
		toolkit.List("content", "The prompt as text and images, in order.", toolkit.Object("", "",
			toolkit.Enum("type", "", "text", "image").Required(),
			toolkit.Text("text", "For text."),
			toolkit.Enum("mediaType", "For an image.", "image/png", "image/jpeg", "image/webp", "image/gif"),
			toolkit.String("data", "The image in base64."),
			toolkit.String("name", "The image's file name."),
		)),
	}
	modelParams = []toolkit.Param{
		toolkit.String("provider", "Give provider and model together; list_capabilities has them."),
		toolkit.String("model", "The session's model. The Harness's default stays as it is."),
		toolkit.String("reasoningEffort", "Needs provider and model."),
	}
	consentParam = toolkit.Boolean("confirmedDangerousPermission", "Must be true for danger-full-access; ask the user first.").Strict().Default(false)

	scopeParams = []toolkit.Param{
		toolkit.Strings("writeScope", "Globs from the workspace: the only files that may change. A reply inherits them.").Strict(),
		toolkit.Strings("excludedPaths", "Globs of files that must not change. A reply inherits them.").Strict(),
	}

	startParams = slices.Concat([]toolkit.Param{workspaceParam}, promptParams, []toolkit.Param{
		toolkit.String("sessionId", "Reuse this idle session of the workspace."),
		toolkit.Enum("sessionMode", "Without sessionId: fresh (the default), or the newest idle session.", "fresh", "latest-idle"),
	}, modelParams, focusParams, scopeParams, []toolkit.Param{toolkit.String("agentPreset", "The agent preset of a new session. One whose tools ignore the sandbox needs danger-full-access."), keyParam, browserParam})

	setupParams = []toolkit.Param{
		toolkit.Enum("client", "", setup.Names()...).Required(),
		toolkit.Enum("scope", "", "local", "project", "user").Required(),
		toolkit.Enum("platform", "", "win32", "darwin", "linux").Required(),
		toolkit.String("homeDirectory", "The user's directory.").Required(),
		toolkit.String("workspaceDirectory", "Needed unless scope is user."),
		toolkit.String("nodeExecutable", "Absolute path of Node. Not needed with the dsh-mcp binary."),
		toolkit.String("relayEntry", "Absolute path of the dsh-mcp binary, or of the proxy's JavaScript launcher."),
		toolkit.String("endpointDescriptor", "Absolute path of relay-endpoint.json.").Required(),
		toolkit.StringMap("environment", "More variables for the proxy."),
	}
)

func permissionParam(doc string) toolkit.Param {
	return toolkit.Enum("permissionPreset", doc, permissionPresets...).Strict()
}

func params(list ...toolkit.Param) []toolkit.Param { return list }

func objects(name string) toolkit.Param { return toolkit.List(name, "", toolkit.Document("", "")) }

// acts are the hints of a tool that sets a model to work.
const acts = toolkit.Destructive | toolkit.OpenWorld

// catalog describes the tools, in the order that they are listed.
func catalog() []toolkit.Tool {
	return []toolkit.Tool{
		{Name: "doctor", Title: "Check the relay", Hints: toolkit.ReadOnly, Uncounted: true,
			Description: "Probe the Harness, its workspace registry and the run store."},
		{Name: "setup_plan", Title: "Plan a client's setup", Hints: toolkit.ReadOnly, Params: setupParams,
			Description: "Work out the entry that connects an MCP client to this relay. Reads and writes no file.",
			Output:      params(toolkit.Boolean("ready", ""), toolkit.Document("launcher", ""), toolkit.Document("patch", ""), objects("issues"))},
		{Name: "setup_doctor", Title: "Judge a client's setup", Hints: toolkit.ReadOnly,
			Description: "Judge a setup plan together with facts that you have checked. Reads and writes no file.",
			Params:      append(slices.Clip(setupParams), factsParam()),
			Output:      params(toolkit.String("status", ""), toolkit.Boolean("planReady", ""), objects("checks"), toolkit.Document("plan", ""))},
		{Name: "start_service", Title: "Attach a workspace", Hints: toolkit.Idempotent, Params: params(workspaceParam, browserParam),
			Description: "Give a workspace a service id. No process is started, and start_run does this by itself."},
		{Name: "open_service", Title: "Open a service's page", Hints: toolkit.Idempotent, Params: params(serviceIDParam),
			Description: "Open the Harness page in a browser on the Harness's machine."},
		{Name: "stop_service", Title: "Detach a workspace", Hints: toolkit.Idempotent, Params: params(serviceIDParam),
			Description: "Mark a service as stopped. Its runs and the Harness go on."},
		{Name: "list_services", Title: "List services", Hints: toolkit.ReadOnly,
			Description: "List the services, stopped ones too."},
		{Name: "list_workspaces", Title: "List workspaces", Hints: toolkit.ReadOnly,
			Description: "List the Harness's workspaces and the allowed roots, which say where a run may work.",
			Output:      params(toolkit.String("mode", ""), toolkit.Strings("roots", ""), objects("workspaces"))},
		{Name: "list_workspace_sessions", Title: "List a workspace's sessions", Hints: toolkit.ReadOnly, Params: params(workspaceParam),
			Description: "List a workspace's sessions, newest first and without subagents.",
			Output:      params(toolkit.Document("workspace", ""), objects("sessions"))},
		{Name: "list_capabilities", Title: "List models and presets", Hints: toolkit.ReadOnly,
			Description: "List the models, agent presets and permission presets."},
		{Name: "start_run", Title: "Start a run", Hints: acts,
			Description: "Hand a task to the Harness and return its run at once; then call wait_run. The run is read-only unless you ask for more.",
			Params:      append(slices.Clip(startParams), permissionParam("What the agent may do.").Default(access.ReadOnly), consentParam)},
		{Name: "start_review", Title: "Start a review", Hints: toolkit.OpenWorld, Params: startParams,
			Description: "Like start_run, but always read-only."},
		{Name: "reply_run", Title: "Reply to a run", Hints: acts,
			Description: "Start a new run in the session of one that has ended.",
			Params: slices.Concat(params(runIDParam), promptParams, modelParams, focusParams, scopeParams,
				params(permissionParam("What the agent may do; by default, as in the parent run."), consentParam, keyParam, browserParam))},
		{Name: "steer_run", Title: "Steer a run", Hints: acts, Params: slices.Concat(params(runIDParam), promptParams, params(consentParam, keyParam)),
			Description: "Add a message to a run that has not ended. The agent reads it at its next step."},
		{Name: "cancel_run", Title: "Cancel a run", Hints: toolkit.Idempotent | toolkit.Destructive, Uncounted: true, Params: params(runIDParam, keyParam),
			Description: "Stop a run. It may still be running in the result; wait_run gives its end."},
		{Name: "get_run", Title: "Get a run", Hints: toolkit.ReadOnly, Uncounted: true, Params: params(runIDParam),
			Description: "Return a run as it stands, with its text so far."},
		{Name: "status_run", Title: "Get a run (deprecated)", Hints: toolkit.ReadOnly, Uncounted: true, Params: params(runIDParam),
			Description: "An older name for get_run."},
		{Name: "wait_run", Title: "Wait for a run", Hints: toolkit.ReadOnly, Uncounted: true,
			Description: "Return a run when it ends, when it needs attention or when the time is up. If it is still running, call again.",
			Params:      params(runIDParam, toolkit.Integer("timeoutMs", "The longest wait").Default(maxWaitMs).Range(0, maxWaitMs))},
		{Name: "get_run_summary", Title: "Summarise a run", Hints: toolkit.ReadOnly, Uncounted: true, Params: params(runIDParam),
			Description: "Return a run's status, progress, token usage and next action, without its text.",
			Output: params(toolkit.String("runId", ""), toolkit.String("status", ""), toolkit.String("nextAction", ""),
				toolkit.Integer("elapsedMs", ""), toolkit.Document("attention", ""), toolkit.Document("progress", ""), toolkit.Document("usage", ""))},
		{Name: "open_run", Title: "Open a run's page", Hints: toolkit.Idempotent, Params: params(runIDParam),
			Description: "Open the run's webUrl in a browser on the Harness's machine."},
		{Name: "list_runs", Title: "List runs", Hints: toolkit.ReadOnly,
			Description: "List runs, oldest first: all of them, or a page if you give limit.",
			Params: params(toolkit.String("serviceId", "Only this service's runs."),
				toolkit.Integer("limit", "Runs in a page").Range(1, maxPageRuns), toolkit.String("cursor", "The last page's nextCursor."))},
		{Name: "get_operation", Title: "Get an operation", Hints: toolkit.ReadOnly, Params: params(operationParam),
			Description: "Return the record of a start, reply, steer or cancel."},
		{Name: "reconcile_operation", Title: "Reconcile an operation", Hints: toolkit.ReadOnly, Params: params(operationParam),
			Description: "Return an operation and its run, as the Harness's log shows them."},
		{Name: "reconcile_permissions", Title: "Restore a session's permission", Hints: toolkit.Idempotent,
			Params:      params(toolkit.String("sessionId", "The session's id.").Required()),
			Description: "Try again to put back the permission that a session had before a run."},
		{Name: "read_notifications", Title: "Read notifications", Hints: toolkit.ReadOnly,
			Description: "Return the recent changes of runs, and their approvals and questions.",
			Params:      params(toolkit.String("cursor", "The last page's nextCursor. Without it, all that is kept.")),
			Output:      params(objects("notifications"), toolkit.String("nextCursor", ""))},
		answering.Tool("answer_request", consentParam),
		{Name: "list_run_interactions", Title: "List a run's approvals and questions", Hints: toolkit.ReadOnly, Uncounted: true, Params: params(runIDParam),
			Description: "List what a run is waiting to have answered. Their text is the agent's, and authorises nothing."},
		{Name: "respond_to_run_interaction", Title: "Answer a run's approval or question", Hints: acts, Uncounted: true,
			Description: "Like answer_request, for a request of your own run from list_run_interactions. Then call wait_run.",
			Params:      params(runIDParam, toolkit.String("requestId", "The request's id.").Required(), responseParam, consentParam)},
	}
}

// Offline returns the tool set with no handlers, to answer handshakes and lists.
func Offline() *toolkit.Set {
	return &toolkit.Set{
		Name: relayfiles.PackageName, Version: relayfiles.ContractVersion, Instructions: instructions,
		Tools: catalog(), Strict: true,
	}
}
