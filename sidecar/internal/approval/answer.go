package approval

import (
	"context"
	"slices"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// The decisions on an approval. Deny also declines a question.
const (
	Allow = "allow"
	Deny  = "deny"
)

// Answered is a request that a caller has settled.
type Answered struct {
	Pending
	// Outcome is "allowed-once" or "rejected" for an approval, "answered" or "cancelled" for a question.
	Outcome string
	Replies []cordis.Reply
}

// Answer settles an open request, unless the Harness page or another caller was first.
func (d *Desk) Answer(ctx context.Context, caller access.Caller, requestID, decision string, replies []cordis.Reply) (Answered, error) {
	if err := auth.MayCommand(caller, "answer requests"); err != nil {
		return Answered{}, err
	}
	if neverSwitchedOn(d.Config) {
		return Answered{}, errAnsweringOff
	}
	pending, err := d.findRequest(ctx, caller, requestID)
	if err != nil {
		return Answered{}, err
	}
	may := d.mayAnswer
	if decision == Deny {
		may = d.mayRefuse
	}
	if err := may(ctx, caller, &pending); err != nil {
		return Answered{}, err
	}
	answer, err := compose(&pending, decision, replies)
	if err != nil {
		return Answered{}, err
	}
	if err = d.settle(ctx, &pending, answer, fold.Decider{By: fold.ByCaller, Caller: caller.Name}); cordis.CodeOf(err) == cordis.CodeNotPending {
		err = notOpen(requestID)
	}
	return Answered{Pending: pending, Outcome: outcomeOf(&pending, answer.Verdict), Replies: answer.Replies}, err
}

func notOpen(requestID string) error {
	return fault.New(fault.NotFound, "request %q is not pending: it was answered, cancelled or timed out, or the id is wrong. "+
		"Nothing was granted; list the open requests", requestID)
}

// findRequest looks a request up by any of its ids. A model chooses call ids, so two sessions may
// share one: the caller's own comes first, and a tie is not guessed at.
func (d *Desk) findRequest(ctx context.Context, caller access.Caller, id string) (Pending, error) {
	var all, own []Pending
	for _, request := range d.Mirror.Requests("") {
		pending, err := d.describe(ctx, request, nil)
		if err != nil {
			return Pending{}, err
		}
		if !slices.Contains([]string{pending.ID, pending.CallID, pending.Key}, id) {
			continue
		}
		if left, err := d.isLeftToCallers(&pending); err != nil {
			return Pending{}, err
		} else if !left {
			continue
		}
		all = append(all, pending)
		if owner, _ := d.Auth.OwnerOf(ctx, pending.SessionID); owner != nil && owner.ID == caller.ID {
			own = append(own, pending)
		}
	}
	if len(own) > 0 {
		all = own
	}
	switch len(all) {
	case 0:
		return Pending{}, notOpen(id)
	case 1:
		return all[0], nil
	}
	var keys []string
	for i := range all {
		if d.Auth.Sees(caller, all[i].SessionID) {
			keys = append(keys, all[i].Key+" for session "+all[i].SessionID)
		}
	}
	return Pending{}, fault.New(fault.Invalid, "several open requests have the id %q; answer by one of these ids: %s",
		id, strings.Join(keys, ", "))
}

func compose(pending *Pending, decision string, replies []cordis.Reply) (answer cordis.Answer, err error) {
	answer.Key = pending.Key
	switch {
	case pending.IsApproval() && decision == Allow:
		answer.Verdict = cordis.VerdictAllow
	case pending.IsApproval() && decision == Deny:
		answer.Verdict = cordis.VerdictRefuse
	case pending.IsApproval():
		err = fault.New(fault.Invalid, `request %s is an approval; pass decision "allow" or "deny"`, pending.ID)
	case decision == Deny && len(replies) > 0:
		err = fault.New(fault.Invalid, `decision "deny" declines the question; pass either it or answers`)
	case decision == Deny:
		answer.Verdict = cordis.VerdictRefuse
	default:
		answer.Verdict = cordis.VerdictReply
		answer.Replies, err = orderReplies(pending.Questions, replies)
	}
	return answer, err
}

// orderReplies gives each question its reply in the one form that the Harness takes.
func orderReplies(questions []cordis.Question, replies []cordis.Reply) ([]cordis.Reply, error) {
	ordered := make([]cordis.Reply, len(questions))
	for i := range questions {
		question := &questions[i]
		at := slices.IndexFunc(replies, func(reply cordis.Reply) bool { return reply.ID == question.ID })
		if at < 0 {
			return nil, fault.New(fault.Invalid, "answers has no entry with id %q (%s); give one {id, selected} for each question",
				question.ID, question.Question)
		}
		var err error
		if ordered[i], err = fitReply(question, replies[at]); err != nil {
			return nil, err
		}
	}
	return ordered, nil
}

// fitReply spells labels as they were offered. Anything else is free text, except on a question
// that decides something, where a near miss must not pass for an answer.
func fitReply(question *cordis.Question, reply cordis.Reply) (cordis.Reply, error) {
	labels := make([]string, len(question.Options))
	for i, option := range question.Options {
		labels[i] = option.Label
	}
	fitted := cordis.Reply{ID: question.ID, Selected: []string{}}
	var free []string
	for _, choice := range reply.Selected {
		label, err := fault.Choose(fault.Invalid, "option for question "+question.ID, choice, labels)
		switch {
		case err != nil && question.Intent != nil:
			return fitted, err
		case err != nil:
			free = append(free, choice)
		case !slices.Contains(fitted.Selected, label):
			fitted.Selected = append(fitted.Selected, label)
		}
	}
	if custom := strings.TrimSpace(reply.Custom); custom != "" {
		free = append(free, custom)
	}
	fitted.Custom = strings.Join(free, "; ")
	if !question.MultiSelect && len(fitted.Selected)+min(len(free), 1) > 1 {
		return fitted, fault.New(fault.Invalid, "question %s takes one answer: select one of %s, or give custom text alone",
			question.ID, strings.Join(labels, ", "))
	}
	return fitted, nil
}
