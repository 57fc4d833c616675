package cli

import (
	"cmp"
	"maps"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/endpoint"
)

type runFlags struct {
	cwd, session, key, base string
	model, effort           string
	agentPreset, permission string
	images                  []string
	outputSchema            string
	worktree, steer, detach bool
	maxTurn, timeout        time.Duration
	maxTokens               uint
	onRequest               string
	requestTimeout          time.Duration
	allow                   []string
	resume, keepJobs        bool
	checks                  checkFlags
}

func (a *app) runCommand() *cobra.Command {
	var r runFlags
	cmd := &cobra.Command{
		Use:   "run [TASK...]",
		Short: "Delegate a task in the current directory and print the answer",
		Long: "Delegate a task and wait for all its work. The final message goes to stdout, and all else to stderr.\n" +
			"With no TASK, or in the place of a \"-\", the task is read from stdin. Ctrl-C detaches and the\n" +
			"run goes on.\n\n" + exitCodeHelp,
		Example: `  dsh-mcp run "find out why TestParse fails and fix it"
  git diff | dsh-mcp run --permission read-only "review this change" -
  dsh-mcp run --worktree --max-turn-ms 20m --max-tokens 500000 "upgrade the router"
  best=$(dsh-mcp run --attempts 3 --verify "go test ./..." --exclude '**/*_test.go' "make the tests pass")
  dsh-mcp run --output-schema verdict.json "is this library safe to upgrade?"
  dsh-mcp run --session "$id" "now add a test"`,
		RunE: func(cmd *cobra.Command, words []string) error {
			task, err := a.readTask(words)
			if err != nil {
				return err
			}
			named, err := a.resolve(cmd.Context(), r.session)
			if err != nil {
				return err
			}
			r.session = named.sessionID
			request, err := r.call(task)
			if err != nil {
				return err
			}
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			if r.checks.attempts > 0 {
				return a.newFollower(r.timeout).startAttempts(ctx, request, r.detach)
			}
			return a.newFollower(r.timeout).start(ctx, request, r.detach)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&r.cwd, "cwd", "C", "", "work in this `directory`, not the current one")
	flags.StringVarP(&r.session, "session", "s", "", "continue the session with this `id`")
	flags.BoolVar(&r.steer, "steer", false, "with --session, join the run that is at work instead of queueing behind it")
	flags.StringVarP(&r.model, "model", "m", "", "the `provider/model` to use")
	flags.StringVar(&r.effort, "effort", "", "the model's reasoning `level`")
	flags.StringVar(&r.agentPreset, "agent-preset", "", "the agent preset's `name`")
	flags.StringVarP(&r.permission, "permission", "p", "", "the permission `preset`, such as read-only or workspace-write")
	flags.StringArrayVar(&r.images, "image", nil, "attach this image `file`; may be repeated")
	flags.BoolVar(&r.worktree, "worktree", false, "work in a new git worktree, a copy of this checkout")
	flags.StringVar(&r.base, "base", "", "work in a new git worktree of this `commit`, branch or tag")
	r.checks.addTo(flags)
	flags.StringVar(&r.outputSchema, "output-schema", "", "print an answer that fits this JSON Schema: a `file`, or the JSON itself")
	flags.Var(&durationValue{&r.maxTurn, "ms"}, "max-turn-ms", "stop the run, subagents and jobs included, after this long: milliseconds, or such as 20m")
	flags.UintVar(&r.maxTokens, "max-tokens", 0, "stop the run after this `number` of tokens, cached ones included")
	flags.StringVar(&r.onRequest, "on-request", "", "`deny` refuses approvals, and has the agent decide questions itself")
	flags.Var(&durationValue{target: &r.requestTimeout}, "request-timeout", "deny an approval or question that has waited this long")
	flags.StringArrayVar(&r.allow, "allow", nil, "let commands that start with these `words` leave the sandbox unasked; may be repeated")
	flags.BoolVar(&r.resume, "resume", false, "carry on if the Harness crashes or is restarted")
	flags.BoolVar(&r.keepJobs, "keep-jobs", false, "leave background jobs, such as a dev server, running at the end")
	flags.StringVar(&r.key, "key", "", "an idempotency `key`: the same command again gives the same run")
	flags.BoolVarP(&r.detach, "detach", "d", false, "print the session's id and do not wait")
	timeoutFlag(cmd, &r.timeout)
	for _, newSessionOnly := range []string{"cwd", "agent-preset", "worktree", "base", "attempts"} {
		cmd.MarkFlagsMutuallyExclusive("session", newSessionOnly)
	}
	markNotBlank(cmd, "session", "cwd", "permission", "base", "on-request", "setup", "verify", "write-scope", "exclude", "allow", "output-schema", "key")
	_ = cmd.RegisterFlagCompletionFunc("session", a.completeSession)
	_ = cmd.MarkFlagDirname("cwd")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		r.session = strings.TrimSpace(r.session)
		// A spent allowance must not turn into no limit.
		switch {
		case r.maxTurn == 0 && flags.Changed("max-turn-ms"):
			return usageErrorf("--max-turn-ms must be above 0; leave it out for no limit")
		case r.maxTokens == 0 && flags.Changed("max-tokens"):
			return usageErrorf("--max-tokens must be above 0; leave it out for no limit")
		case r.requestTimeout == 0 && flags.Changed("request-timeout"):
			return usageErrorf("--request-timeout must be above 0; to wait for nobody, use --on-request deny")
		case r.session == "" && r.steer:
			return usageErrorf("--steer needs --session")
		}
		return r.checks.check(flags)
	}
	return a.connected(cmd)
}

// call returns the call that starts the run. It always has a key, so that it can be repeated.
func (r *runFlags) call(task string) (link.Call, error) {
	args := link.Args{
		"prompt": task, "idempotencyKey": cmp.Or(strings.TrimSpace(r.key), "cli-"+uuid.NewString()),
		"model": r.model, "reasoningEffort": r.effort, "permissionPreset": r.permission,
		"maxTurnMs": r.maxTurn.Milliseconds(), "maxTokens": int64(r.maxTokens),
		"onRequest": r.onRequest, "requestTimeoutMs": r.requestTimeout.Milliseconds(), "allow": r.allow,
		"resume": r.resume, "keepJobs": r.keepJobs,
	}
	maps.Copy(args, r.checks.args())
	request := link.Call{Tool: "dsh_run_prompt", Args: args, Repeatable: true}
	if r.checks.attempts > 0 {
		request.Tool = "dsh_run_attempts"
	}
	var err error
	if r.session != "" {
		request.Tool, args["sessionId"] = "dsh_continue_session", r.session
		if r.steer {
			args["mode"] = "steer"
		}
	} else {
		args["agentPreset"], args["worktree"], args["base"] = r.agentPreset, r.worktree, r.base
		if args["cwd"], err = filepath.Abs(endpoint.ExpandTilde(r.cwd)); err != nil {
			return request, err
		}
	}
	if r.outputSchema != "" {
		if args["outputSchema"], err = readSchema(r.outputSchema); err != nil {
			return request, err
		}
	}
	if len(r.images) > 0 {
		args["images"], err = readImages(r.images)
	}
	return request, err
}
