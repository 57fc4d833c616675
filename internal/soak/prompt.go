package soak

import "regexp"

// A prompt names its key, and so do its answer and each job, subagent and goal that it starts.
var (
	keyInPrompt = regexp.MustCompile(`^task (\S+)`)
	keyInAnswer = regexp.MustCompile(`answer to ([\w-]+)`)
	keyInWork   = regexp.MustCompile(`part of ([\w-]+)`)
)

// state is how a run stands, in words that both vocabularies can be put into.
type state string

const (
	active    state = "active"
	completed state = "completed"
	cancelled state = "cancelled"
	failed    state = "failed"
)

// view is what one call said of a run.
type view struct {
	runID, sessionID     string
	state                state
	text, problem        string
	approvals, questions []string
}

// The kinds of work that a prompt asks for.
const (
	oneTurn    = "one turn"
	aJob       = "a job"
	endlessJob = "an endless job"
	aSubagent  = "a subagent"
	aGoal      = "a goal"
	allAtOnce  = "a job, a subagent and a goal"
	aRepair    = "a repair"
	aResume    = "resume"
	aChange    = "a worktree and verify"
	attempts   = "two attempts"
)

// prompt is what a caller asked for under one key, and what it was told.
type prompt struct {
	key, text, kind string
	// parent is the prompt whose session this one continues.
	parent *prompt
	steer  bool
	wait   bool
	// permission is the preset that it must run under, and resting the one that its session then keeps.
	permission, resting string
	// model is empty where any will do.
	model string
	// arguments are further ones, for dsh_run_prompt and dsh_continue_session.
	arguments object
	// followUps is how many prompts of its own the sidecar may add.
	followUps int
	// copies is how many attempts it has, if more than one.
	copies int
	// closed means that its session cannot be continued.
	closed bool
	// steers were added to its run, and have no run of their own.
	steers []*prompt

	acknowledged bool
	// told is the run's end, and retold what the same key gave once the faults were over.
	told, retold view
	// toldAt is when its caller heard of the end, in epoch milliseconds.
	toldAt int64
	// stopped means that it was cancelled or had a budget; outage, that it may have been interrupted.
	stopped, outage bool
	// unstored means that its end was told while the disk was full.
	unstored bool
}

func (p *prompt) answer() string { return "answer to " + p.key }
func (p *prompt) part() string   { return "part of " + p.key }
