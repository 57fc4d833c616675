package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/client/link"
)

// decisionOf reads a word as allow or deny. It guesses nothing.
func decisionOf(word string) (decision string, ok bool) {
	switch strings.ToLower(strings.TrimSpace(word)) {
	case "allow", "yes", "y":
		return "allow", true
	case "deny", "no", "n":
		return "deny", true
	default:
		return "", false
	}
}

// answerWith reads what was typed as options, by label or number, and else as free text.
func (q question) answerWith(typed string) cordis.Reply {
	typed = strings.TrimSpace(typed)
	choices := []string{typed}
	if _, whole := q.option(typed); !whole && q.MultiSelect {
		choices = strings.FieldsFunc(typed, func(r rune) bool { return r == ',' || r == '，' })
	}
	reply := cordis.Reply{ID: q.ID, Selected: []string{}}
	for _, choice := range choices {
		label, ok := q.option(strings.TrimSpace(choice))
		if !ok {
			reply.Selected = reply.Selected[:0]
			break
		}
		if !slices.Contains(reply.Selected, label) {
			reply.Selected = append(reply.Selected, label)
		}
	}
	if len(reply.Selected) == 0 {
		reply.Custom = typed
	}
	return reply
}

// option prefers a label to a number, since labels may be numbers.
func (q question) option(choice string) (label string, ok bool) {
	for _, same := range []func(a, b string) bool{func(a, b string) bool { return a == b }, strings.EqualFold} {
		for _, option := range q.Options {
			if same(strings.TrimSpace(option.Label), choice) {
				return option.Label, true
			}
		}
	}
	if number, err := strconv.Atoi(choice); err == nil && number >= 1 && number <= len(q.Options) {
		return q.Options[number-1].Label, true
	}
	return "", false
}

// replyFromWords returns dsh_answer_request's arguments for the words of a command line.
func (r request) replyFromWords(words []string) (link.Args, error) {
	if r.isApproval() {
		decision, ok := decisionOf(strings.Join(words, " "))
		if !ok {
			return nil, usageErrorf("this is an approval: answer allow or deny")
		}
		return link.Args{"decision": decision}, nil
	}
	if q := r.Questions[0]; len(r.Questions) == 1 {
		words = []string{q.ID + "=" + strings.TrimPrefix(strings.Join(words, " "), q.ID+"=")}
	}
	var answers []cordis.Reply
	for _, q := range r.Questions {
		at := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, q.ID+"=") })
		if at < 0 || strings.TrimSpace(words[at][len(q.ID)+1:]) == "" {
			return nil, usageErrorf("question %q has no answer: give %s=ANSWER", q.ID, q.ID)
		}
		answers = append(answers, q.answerWith(words[at][len(q.ID)+1:]))
		words = slices.Delete(slices.Clone(words), at, at+1)
	}
	if len(words) > 0 {
		return nil, usageErrorf("%q answers no question; quote an answer that has spaces", words[0])
	}
	return link.Args{"answers": answers}, nil
}

// replyFromPerson returns dsh_answer_request's arguments for what the person types.
func (a *app) replyFromPerson(ctx context.Context, r request) (link.Args, error) {
	a.dropTypedAhead()
	for r.isApproval() {
		typed, err := a.ask(ctx, "Allow? [y/n] ")
		if err != nil {
			return nil, err
		}
		if decision, ok := decisionOf(typed); ok {
			return link.Args{"decision": decision}, nil
		}
	}
	var answers []cordis.Reply
	for len(answers) < len(r.Questions) {
		q := r.Questions[len(answers)]
		typed, err := a.ask(ctx, q.prompt())
		if err != nil {
			return nil, err
		}
		if typed != "" {
			answers = append(answers, q.answerWith(typed))
		}
	}
	return link.Args{"answers": answers}, nil
}

func (q question) prompt() string {
	hint := ""
	switch {
	case q.MultiSelect && len(q.Options) > 0:
		hint = " (numbers with commas, or your own words)"
	case len(q.Options) > 0:
		hint = " (a number, or your own words)"
	}
	return "Answer to " + plainLine(q.ID) + hint + ": "
}
