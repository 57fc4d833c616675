package cli

import (
	"fmt"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/escape"
	"dsh-mcp/sidecar/internal/server/dshtools"
)

// requestsOf returns the approvals and then the questions. open may be nil.
func requestsOf(open *dshtools.Pending) (all []request) {
	if open == nil {
		return nil
	}
	for _, a := range open.Approvals {
		all = append(all, request{
			RequestID: a.RequestID, Answerable: a.Answerable, ToolName: a.ToolName, Command: a.Command, Reason: a.Reason, Sandbox: a.Sandbox,
		})
	}
	for _, group := range open.Questions {
		asked := request{RequestID: group.RequestID, Answerable: group.Answerable}
		for _, q := range group.Questions {
			asked.Questions = append(asked.Questions, question(q))
		}
		all = append(all, asked)
	}
	return all
}

// request is an approval, or else a group of questions.
type request struct {
	RequestID  string
	Answerable bool

	ToolName, Command, Reason, Sandbox string

	Questions []question
}

type question cordis.Question

func (r request) isApproval() bool { return len(r.Questions) == 0 }

// describe lays a request out for a person. Every line of the model's text is indented, so none
// can pass for one of ours.
func (r request) describe() string {
	if !r.isApproval() {
		parts := make([]string, len(r.Questions))
		for i, q := range r.Questions {
			parts[i] = q.describe()
		}
		return strings.Join(parts, "\n")
	}
	lines := []string{"Approval needed for " + plainLine(r.ToolName)}
	if r.Reason != "" {
		lines = append(lines, "  reason: "+plainLine(r.Reason))
	}
	if r.Sandbox != "" {
		lines = append(lines, "  grants: "+plainLine(r.Sandbox))
	}
	// The command comes last, next to the prompt, so that no long reason pushes it out of sight.
	if r.Command != "" {
		lines = append(lines, indent(escape.Hidden(r.Command), "  $ ", "  > "))
	}
	return strings.Join(lines, "\n")
}

func (q question) describe() string {
	lines := []string{indent(plainText(q.Question), "Question "+plainLine(q.ID)+": ", "  | ")}
	if q.Detail != "" {
		lines = append(lines, indent(plainText(q.Detail), "  | ", "  | "))
	}
	for i, option := range q.Options {
		line := fmt.Sprintf("  %d. %s", i+1, plainLine(option.Label))
		if option.Description != "" {
			line += " - " + plainLine(option.Description)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func (a *app) noteRequest(r request) { a.notef("%s", paint(a.stderr, yellow, r.describe())) }

func (a *app) noteHowToAnswer(r request) { a.notef("%s", a.howToAnswer(r)) }

func (a *app) howToAnswer(r request) string {
	if !r.Answerable {
		return "Answer it on the Harness's page. (Answering here needs the answerUserRequests setting, and a token that may.)"
	}
	if r.isApproval() {
		return "  allow:  " + a.commandLine("answer", r.RequestID, "allow") + "\n  deny:   " + a.commandLine("answer", r.RequestID, "deny")
	}
	words := []string{"answer", r.RequestID}
	for _, q := range r.Questions {
		if len(r.Questions) == 1 {
			words = append(words, "ANSWER")
		} else {
			words = append(words, q.ID+"=ANSWER")
		}
	}
	return "  answer: " + a.commandLine(words...)
}
