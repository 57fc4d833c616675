// Package admin is the tool set behind the commands that manage the server. It has a route of its
// own, for the main token only, so that no model is offered these tools.
package admin

import (
	"context"
	"runtime"
	"time"

	dshmcp "dsh-mcp"
	"dsh-mcp/sidecar/internal/base/isotime"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/engine"
	"dsh-mcp/sidecar/internal/landing"
	"dsh-mcp/sidecar/internal/search"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

// Subpath is the route's place under the endpoint's path.
const Subpath = "/admin"

type none struct{}

type tools struct {
	engine   *engine.Engine
	problems *[]config.Problem
}

// New returns the tool set. problems are those of the row's settings, and may grow until the first call.
func New(runs *engine.Engine, problems *[]config.Problem) *toolkit.Set {
	t := &tools{engine: runs, problems: problems}
	name := toolkit.String("name", "The caller that the token stands for.").Required()
	return &toolkit.Set{Name: "dsh-mcp-admin", Version: dshmcp.Version(), Tools: []toolkit.Tool{
		toolkit.Define(toolkit.Tool{Name: "token_create", Description: "Make a client token.", Params: []toolkit.Param{
			name,
			toolkit.String("maxPermission", "The widest permission preset.").Strict(),
			toolkit.Strings("roots", "The directories that it may work in.").Strict(),
		}}, t.createToken),
		toolkit.Define(toolkit.Tool{Name: "token_list", Description: "List the client tokens.", Hints: toolkit.ReadOnly}, t.listTokens),
		toolkit.Define(toolkit.Tool{
			Name: "token_revoke", Description: "End a client token.", Hints: toolkit.Destructive, Params: []toolkit.Param{name},
		}, t.revokeToken),
		toolkit.Define(toolkit.Tool{Name: "worktree_list", Description: "List runs' worktrees.", Hints: toolkit.ReadOnly}, t.listWorktrees),
		toolkit.Define(toolkit.Tool{
			Name: "worktree_prune", Description: "Remove worktrees that hold nothing unsaved.", Hints: toolkit.Destructive,
			Params: []toolkit.Param{
				toolkit.Strings("names", "Only those with these sessions, paths or branches.").Strict(),
				toolkit.Boolean("all", "Stands for all names.").Strict(),
				toolkit.Boolean("force", "Remove unsaved work too. Needs names or all.").Strict(),
			},
		}, t.pruneWorktrees),
		toolkit.Define(toolkit.Tool{
			Name: "sessions_changed", Description: "Wait until the session list changes.", Hints: toolkit.ReadOnly, Uncounted: true,
			Params: []toolkit.Param{
				toolkit.Integer("since", "The version that you have."),
				toolkit.Integer("timeoutMs", "Longest wait.").Range(0, 86_400_000).Default(600_000),
			},
		}, t.sessionsChanged),
		toolkit.Define(toolkit.Tool{Name: "health", Description: "Probe the Harness and the store.", Hints: toolkit.ReadOnly}, t.health),
	}}
}

type token struct {
	Name          string   `json:"name"`
	MaxPermission string   `json:"maxPermission,omitempty"`
	Roots         []string `json:"roots,omitempty"`
	CreatedAt     string   `json:"createdAt,omitempty"`
	Token         string   `json:"token,omitempty"`
}

func (t *tools) createToken(ctx context.Context, _ *toolkit.Call, in token) (token, error) {
	secret, err := t.engine.Auth.CreateToken(ctx, in.Name, in.MaxPermission, in.Roots)
	return token{Name: in.Name, Token: secret}, err
}

type tokenList struct {
	Tokens []token `json:"tokens"`
}

func (t *tools) listTokens(ctx context.Context, _ *toolkit.Call, _ none) (tokenList, error) {
	stored, err := t.engine.Auth.Tokens(ctx)
	list := tokenList{Tokens: make([]token, len(stored))}
	for i, each := range stored {
		list.Tokens[i] = token{
			Name: each.Name, MaxPermission: each.Limits.MaxPermission, Roots: each.Limits.Roots, CreatedAt: isotime.FromMs(each.CreatedAt),
		}
	}
	return list, err
}

func (t *tools) revokeToken(ctx context.Context, _ *toolkit.Call, in token) (token, error) {
	return in, t.engine.Auth.RevokeToken(ctx, in.Name)
}

type worktreeList struct {
	Worktrees []landing.Worktree `json:"worktrees"`
}

func (t *tools) listWorktrees(ctx context.Context, _ *toolkit.Call, _ none) (worktreeList, error) {
	worktrees, err := t.engine.Landing.Worktrees(ctx)
	return worktreeList{worktrees}, err
}

type pruneInput struct {
	Names []string `json:"names"`
	All   bool     `json:"all"`
	Force bool     `json:"force"`
}

func (t *tools) pruneWorktrees(ctx context.Context, _ *toolkit.Call, in pruneInput) (landing.Pruned, error) {
	return t.engine.Landing.Prune(ctx, in.Names, in.All, in.Force)
}

type changedInput struct {
	Since     int64 `json:"since"`
	TimeoutMs int64 `json:"timeoutMs"`
}

type listVersion struct {
	Version int64 `json:"version"`
}

func (t *tools) sessionsChanged(ctx context.Context, call *toolkit.Call, in changedInput) (listVersion, error) {
	until := call.Arrived.Add(time.Duration(in.TimeoutMs) * time.Millisecond)
	return listVersion{t.engine.Browse.AwaitListChange(ctx, in.Since, until)}, nil
}

type health struct {
	Line            string             `json:"line"`
	HarnessVersion  string             `json:"harnessVersion"`
	MissingServices []string           `json:"missingServices"`
	ConfigProblems  []config.Problem   `json:"configProblems"`
	Store           engine.StoreHealth `json:"store"`
	Index           search.State       `json:"index"`
	Goroutines      int                `json:"goroutines"`
}

func (t *tools) health(ctx context.Context, _ *toolkit.Call, _ none) (health, error) {
	harness, err := t.engine.Browse.Describe(ctx)
	return health{
		Line: harness.Line, HarnessVersion: harness.Version, MissingServices: append([]string{}, harness.Missing...),
		ConfigProblems: append([]config.Problem{}, *t.problems...),
		Store:          t.engine.StoreHealth(ctx), Index: t.engine.Browse.Searcher.State(), Goroutines: runtime.NumGoroutine(),
	}, err
}
