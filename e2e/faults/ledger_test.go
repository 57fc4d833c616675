//go:build linux

package faults_test

import (
	"fmt"
	"sync"
)

// rule is one of the promises of docs/reliability.md.
type rule string

const (
	noneLost       rule = "no acknowledged run is lost"
	noneTwice      rule = "no keyed prompt runs twice"
	ownAnswer      rule = "no caller gets another prompt's answer"
	trueEnd        rule = "every run reaches its true final state"
	noneRaised     rule = "no permission stays raised"
	noneGranted    rule = "no approval is granted that nobody granted"
	retryable      rule = "a caller gets a result or a retryable answer"
	noExit         rule = "neither the Harness nor the sidecar exits by itself"
	nothingRemains rule = "no process, socket or goroutine is left over"
)

type violation struct {
	rule   rule
	detail string
}

type violations []violation

func (v *violations) add(broken rule, format string, args ...any) {
	*v = append(*v, violation{broken, fmt.Sprintf(format, args...)})
}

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

// prompt is what a caller asked for under one key, and what it was told.
type prompt struct {
	key, text string
	// parent is the prompt whose session this one continues.
	parent *prompt
	steer  bool
	wait   bool
	// permission is the preset that it must run under, and resting the one that its session keeps.
	permission, resting string
	// steers were added to its run, and have no run of their own.
	steers []*prompt

	acknowledged bool
	// told is the run's end, and retold what the same key gave once the faults were over.
	told, retold view
	// mayStop means that it was cancelled, or that the Harness went down while it was under way.
	mayStop bool
}

// ledger is the callers' side of the story. A prompt belongs to its caller until that has finished.
type ledger struct {
	mu         sync.Mutex
	prompts    []*prompt
	granted    map[string]bool
	violations violations
	// results counts the calls that got through, and retries those that did not.
	results, retries int
}

func (l *ledger) with(use func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	use()
}

func (l *ledger) progress() (results int, broken bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.results, len(l.violations) > 0
}
