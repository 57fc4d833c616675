package dshtools

import (
	"context"
	"strings"
	"time"

	dshmcp "dsh-mcp"
	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/isotime"
	"dsh-mcp/sidecar/internal/server/toolkit"
	"dsh-mcp/sidecar/internal/store"
)

type clientShape struct {
	ID          string         `json:"id"`
	Name        string         `json:"name"`
	Version     string         `json:"version,omitempty"`
	Source      string         `json:"source"`
	FirstSeenAt string         `json:"firstSeenAt"`
	LastSeenAt  string         `json:"lastSeenAt"`
	Requests    int64          `json:"requests"`
	Limits      *access.Limits `json:"limits,omitempty"`
}

func (t *tools) clientOf(caller access.Caller) (shape clientShape, seen int) {
	client, seen := t.Engine.Auth.Client(caller)
	return clientShape{
		ID: client.ID, Name: client.Name, Version: client.Version, Source: client.Source, Requests: client.Requests,
		FirstSeenAt: isotime.FromMs(client.FirstSeenAt), LastSeenAt: isotime.FromMs(client.LastSeenAt), Limits: caller.Limits,
	}, seen
}

type statusResult struct {
	Server string `json:"server"`
	// DSHVersion is the bundle's, as dsh-mcp-server had it.
	DSHVersion         string              `json:"dshVersion"`
	HarnessVersion     string              `json:"harnessVersion,omitempty"`
	MissingServices    []string            `json:"missingServices,omitempty"`
	Profile            string              `json:"profile,omitempty"`
	DSHHome            string              `json:"dshHome"`
	Endpoint           string              `json:"endpoint"`
	UptimeMs           int64               `json:"uptimeMs"`
	ActiveTurns        int                 `json:"activeTurns"`
	MaxConcurrentTurns int                 `json:"maxConcurrentTurns"`
	Sessions           *int                `json:"sessions,omitempty"`
	LiveAgents         *int                `json:"liveAgents,omitempty"`
	DefaultCwd         *string             `json:"defaultCwd"`
	DefaultModel       *cordis.ModelChoice `json:"defaultModel"`
	AnswerUserRequests bool                `json:"answerUserRequests"`
	AnswerApprovals    bool                `json:"answerApprovals"`
	AnswerQuestions    bool                `json:"answerQuestions"`
	RestrictToOwner    bool                `json:"restrictToOwner"`
	Caller             clientShape         `json:"caller"`
	Clients            struct {
		Seen     int `json:"seen"`
		Sessions int `json:"sessions"`
	} `json:"clients"`
	DefaultPermissionPreset string   `json:"defaultPermissionPreset,omitempty"`
	PermissionPresets       []string `json:"permissionPresets,omitempty"`
	ToolNames               []string `json:"toolNames"`
}

func (t *tools) status() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_status", Title: "Server status", Hints: toolkit.ReadOnly, Uncounted: true,
		Description: "Show the server's versions, defaults and load, and who it takes you to be.",
	}, func(ctx context.Context, call *toolkit.Call, _ none) (statusResult, error) {
		return t.serverStatus(ctx, call), nil
	})
}

// serverStatus leaves out what the Harness cannot tell, so that it answers when little else does.
func (t *tools) serverStatus(ctx context.Context, call *toolkit.Call) statusResult {
	census := t.Engine.Census(ctx)
	result := statusResult{
		Server: ServerName, DSHVersion: dshmcp.Version(), Profile: t.Profile, DSHHome: t.Home, Endpoint: t.URL,
		HarnessVersion: census.Harness.Version, MissingServices: census.Harness.Missing,
		UptimeMs: max(0, time.Since(t.StartedAt).Milliseconds()), ActiveTurns: census.ActiveTurns, Sessions: census.Sessions, LiveAgents: census.Live,
		MaxConcurrentTurns: t.Config.MaxConcurrentTurns, DefaultModel: t.Config.DefaultModel,
		AnswerApprovals: t.Config.AnswerApprovals, AnswerQuestions: t.Config.AnswerQuestions,
		AnswerUserRequests: t.Config.AnswerApprovals || t.Config.AnswerQuestions, RestrictToOwner: t.Config.RestrictToOwner,
		DefaultPermissionPreset: census.Permissions.Default, ToolNames: t.set.ToolNames(),
		PermissionPresets: mapped(census.Permissions.Presets, func(preset *cordis.PermissionPreset) string { return preset.Value }),
	}
	if t.Config.DefaultCwd != "" {
		result.DefaultCwd = &t.Config.DefaultCwd
	}
	result.Caller, result.Clients.Seen = t.clientOf(call.Caller)
	result.Clients.Sessions = census.Owned
	if len(result.MissingServices) > 0 {
		call.Note("Tools that need %s will fail; `dsh-mcp doctor` says more.", strings.Join(result.MissingServices, ", "))
	}
	return result
}

type whoamiInput struct {
	Limit int `json:"limit"`
}

type ownedShape struct {
	SessionID   string `json:"sessionId"`
	Cwd         string `json:"cwd,omitempty"`
	AgentPreset string `json:"agentPreset,omitempty"`
	Adopted     bool   `json:"adopted,omitempty"`
	CreatedAt   string `json:"createdAt"`
}

type whoamiResult struct {
	Client            clientShape  `json:"client"`
	OwnedSessionCount int          `json:"ownedSessionCount"`
	ClientsSeen       int          `json:"clientsSeen"`
	Note              string       `json:"note"`
	OwnedSessions     []ownedShape `json:"ownedSessions,omitzero"`
}

func (t *tools) whoami() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_whoami", Title: "Who am I", Hints: toolkit.ReadOnly,
		Description: "Show who the server takes you to be, and the sessions that you own, newest first.",
		Params:      []toolkit.Param{toolkit.Integer("limit", "Most sessions to list.").Range(0, 200).Default(20)},
	}, func(ctx context.Context, call *toolkit.Call, in whoamiInput) (whoamiResult, error) {
		owned, err := t.Engine.Auth.Owned(ctx, call.Caller)
		result := whoamiResult{OwnedSessionCount: len(owned), Note: "The header x-dsh-mcp-client: NAME@VERSION sets this name."}
		if call.Caller.Limits != nil {
			result.Note = "Your token fixes this name, and reaches only these sessions."
		}
		result.Client, result.ClientsSeen = t.clientOf(call.Caller)
		if in.Limit > 0 {
			result.OwnedSessions = mapped(owned[:min(in.Limit, len(owned))], func(record **store.Owner) ownedShape {
				owner := *record
				return ownedShape{
					SessionID: owner.SessionID, Cwd: owner.Cwd, AgentPreset: owner.AgentPreset,
					Adopted: owner.Adopted, CreatedAt: isotime.FromMs(owner.Since),
				}
			})
		}
		return result, err
	})
}
