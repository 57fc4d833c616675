package relay

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"dsh-mcp/sidecar/internal/base/isotime"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/engine"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

// Options are what the tools stand on.
type Options struct {
	Engine *engine.Engine
	Config *config.Config
	// Feed is the engine's observer.
	Feed *Feed
	// WebURL is the Harness page's address, with no trailing slash.
	WebURL string
	// SignIn, if set, gives the address that signs a browser in to the page.
	SignIn func(ctx context.Context, pageURL string) (string, error)
	// StateFiles are where Relay may have left its state.
	StateFiles []string
	Logger     hclog.Logger
}

type tools struct {
	Options
	tasks taskMemory
	// importWarning names the state files that were skipped.
	importWarning string
}

// Open imports Relay's state files, once each, and returns the tool set.
func Open(ctx context.Context, options Options) *toolkit.Set {
	t := &tools{Options: options}
	if err := t.importState(ctx); err != nil {
		t.importWarning = err.Error()
		t.Logger.Warn(t.importWarning)
	}

	set := Offline()
	set.FormatError, set.Logger = wordFailure, t.Logger
	b := binder{set, t.Config.HostTimeout, t}
	bind(b, "doctor", t.doctor)
	bind(b, "setup_plan", planSetup)
	bind(b, "setup_doctor", judgeSetup)
	bind(b, "start_service", t.startService)
	bind(b, "open_service", t.openService)
	bind(b, "stop_service", t.stopService)
	bind(b, "list_services", t.listServices)
	bind(b, "list_workspaces", t.listWorkspaces)
	bind(b, "list_workspace_sessions", t.listWorkspaceSessions)
	bind(b, "list_capabilities", t.listCapabilities)
	bind(b, "start_run", t.startRun)
	bind(b, "start_review", t.startRun)
	bind(b, "reply_run", t.replyRun)
	bind(b, "steer_run", t.steerRun)
	bind(b, "cancel_run", t.cancelRun)
	bind(b, "get_run", t.getRun)
	bind(b, "status_run", t.getRun)
	bind(binder{set, b.timeout + maxWaitMs*time.Millisecond, t}, "wait_run", t.waitRun)
	bind(b, "get_run_summary", t.getRunSummary)
	bind(b, "open_run", t.openRun)
	bind(b, "list_runs", t.listRuns)
	bind(b, "get_operation", t.getOperation)
	bind(b, "reconcile_operation", t.reconcileOperation)
	bind(b, "reconcile_permissions", t.reconcilePermissions)
	bind(b, "read_notifications", t.readNotifications)
	bind(b, "answer_request", t.answerRequest)
	bind(b, "list_run_interactions", t.listInteractions)
	bind(b, "respond_to_run_interaction", t.respondToInteraction)
	return set
}

type binder struct {
	set     *toolkit.Set
	timeout time.Duration
	tools   *tools
}

// bind gives a tool of the catalog its handler.
func bind[In, Out any](b binder, name string, handler func(context.Context, *toolkit.Call, In) (Out, error)) {
	tool := &b.set.Tools[slices.Index(b.set.ToolNames(), name)]
	*tool = toolkit.Define(*tool, func(ctx context.Context, call *toolkit.Call, in In) (Out, error) {
		ctx, cancel := context.WithTimeout(ctx, b.timeout)
		defer cancel()
		given, _ := any(in).(interface{ confirmed() bool })
		call.Caller.Policy = policy{tools: b.tools, confirmed: given != nil && given.confirmed()}
		return handler(ctx, call, in)
	})
}

// nullable is a string that is written as null when it is empty.
func nullable(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// timestamp gives "" for zero.
func timestamp(epochMs int64) string {
	if epochMs == 0 {
		return ""
	}
	return isotime.FromMs(epochMs)
}
