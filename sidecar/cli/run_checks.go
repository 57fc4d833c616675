package cli

import (
	"time"

	"github.com/spf13/pflag"

	"dsh-mcp/sidecar/internal/client/link"
)

// checkFlags are the flags of run that say how its work is checked, and how often it is tried.
type checkFlags struct {
	setup, verify       string
	verifyRetries       uint
	verifyTimeout       time.Duration
	writeScope, exclude []string
	attempts            uint
	models              []string
	stopAtFirstPass     bool
	// hasRetries tells 0 retries from the default.
	hasRetries bool
}

func (c *checkFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&c.setup, "setup", "", "run this `command` in the sandbox first")
	flags.StringVar(&c.verify, "verify", "", "run this `command` in the sandbox when the work has ended; a failure goes back to the agent")
	flags.UintVar(&c.verifyRetries, "verify-retries", 0, "send a failure back this `number` of times (default 2)")
	flags.Var(&durationValue{&c.verifyTimeout, "ms"}, "verify-timeout-ms", "stop --verify after this long (default 10m)")
	flags.StringArrayVar(&c.writeScope, "write-scope", nil, "only files that match this `glob` may change; may be repeated")
	flags.StringArrayVar(&c.exclude, "exclude", nil, "files that match this `glob` must not change; may be repeated")
	flags.UintVar(&c.attempts, "attempts", 0, "try this `number` of times, 2 to 8, each in a worktree, and print the best one's id")
	flags.StringSliceVar(&c.models, "models", nil, "with --attempts, the `provider/model,...` for each in turn")
	flags.BoolVar(&c.stopAtFirstPass, "stop-at-first-pass", false, "with --attempts, cancel the rest when one passes --verify")
}

func (c *checkFlags) check(flags *pflag.FlagSet) error {
	c.hasRetries = flags.Changed("verify-retries")
	switch {
	case c.verifyTimeout == 0 && flags.Changed("verify-timeout-ms"):
		return usageErrorf("--verify-timeout-ms must be above 0")
	case c.attempts < 2 && flags.Changed("attempts"):
		return usageErrorf("--attempts must be 2 or more; leave it out for one")
	case c.attempts == 0 && (len(c.models) > 0 || c.stopAtFirstPass):
		return usageErrorf("--models and --stop-at-first-pass need --attempts")
	default:
		return nil
	}
}

func (c *checkFlags) args() link.Args {
	args := link.Args{
		"setup": c.setup, "verify": c.verify, "verifyTimeoutMs": c.verifyTimeout.Milliseconds(),
		"writeScope": c.writeScope, "excludedPaths": c.exclude,
		"attempts": int64(c.attempts), "models": c.models, "stopAtFirstPass": c.stopAtFirstPass,
	}
	if c.hasRetries {
		// A pointer is not taken for unset.
		args["verifyRetries"] = &c.verifyRetries
	}
	return args
}
