package soak

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// Rule is one of the promises of docs/reliability.md.
type Rule string

// The rules.
const (
	NoneLost       Rule = "no acknowledged run is lost"
	NoneTwice      Rule = "no prompt runs twice"
	OwnAnswer      Rule = "no caller gets another prompt's answer"
	TrueEnd        Rule = "every run reaches its true final state"
	NothingAfter   Rule = "nothing of a run goes on once its end is reported"
	OwnSettings    Rule = "each turn has its own run's permission and model"
	NoneRaised     Rule = "no permission stays raised"
	NoneGranted    Rule = "no approval is granted that nobody granted"
	Retryable      Rule = "a caller gets a result or a retryable answer"
	NothingHeld    Rule = "no slot, session, job or worktree is still held"
	NoByteLost     Rule = "nothing that a user saved is lost"
	WholeOrAbsent  Rule = "each apply and undo is whole or absent"
	NoSpin         Rule = "the sidecar never calls the Harness in a busy loop"
	NoExit         Rule = "neither the Harness nor the sidecar exits by itself"
	NothingRemains Rule = "no process, socket or goroutine is left over"
)

// Violation is one breach of a rule.
type Violation struct {
	Rule   Rule
	Detail string
}

// Violations are what a check has found.
type Violations []Violation

// Add records one more.
func (v *Violations) Add(rule Rule, format string, args ...any) {
	*v = append(*v, Violation{rule, fmt.Sprintf(format, args...)})
}

// Has reports whether one is of that rule, and has detail in its own.
func (v Violations) Has(rule Rule, detail string) bool {
	return slices.ContainsFunc(v, func(each Violation) bool { return each.Rule == rule && strings.Contains(each.Detail, detail) })
}

// Report fails the test with the first few.
func (v Violations) Report(t testing.TB) {
	t.Helper()
	for _, each := range v[:min(len(v), 20)] {
		t.Errorf("broken: %s\n%s", each.Rule, each.Detail)
	}
}
