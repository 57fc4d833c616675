package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"dsh-mcp/sidecar/internal/client/setup"
)

const trustNotice = "With --trust, %s calls these tools without asking you. Its model can then have the Harness run commands\n" +
	"and change files, with full access unless the client states a sandbox or has a limited token, and can apply the changes."

var errDeclined = errors.New("nothing was written")

// setupPlan is what setup would do for one client.
type setupPlan struct {
	entry         setup.Entry
	change, skill setup.Change
	// others take the entry out of the client's other files.
	others []setup.Change
}

// changes returns those that there are to make.
func (p setupPlan) changes() []setup.Change {
	return slices.DeleteFunc(slices.Concat([]setup.Change{p.change}, p.others, []setup.Change{p.skill}), setup.Change.Empty)
}

func (s *setupRequest) plan() (p setupPlan, err error) {
	p.entry, err = s.target.Open(s.place)
	planSkill := p.entry.PutSkill
	switch entry := p.entry; {
	case err != nil:
	case entry.Present && !entry.Ours() && !s.force:
		err = fmt.Errorf("%s in %s is another server's entry; choose another --name, or add --force to discard it", entry.Name(), entry.Path)
	case s.remove:
		planSkill = entry.RemoveSkill
		if p.others, err = entry.Remove(); err == nil {
			p.change, p.others = p.others[0], p.others[1:]
		}
	case entry.Wrapper() != "" && !s.force:
		err = fmt.Errorf("%s in %s starts the bridge through %s, which may give it a token or another machine; "+
			"add --force to start it here, with the main token", entry.Name(), entry.Path, entry.Wrapper())
	case entry.DropsLimitedToken() && !s.force:
		err = fmt.Errorf("%s in %s may hold a client's token, whose limits a new entry would not have; "+
			"add --force to use the main token, and then set DSH_MCP_TOKEN in the entry to keep them", entry.Name(), entry.Path)
	default:
		p.change, err = entry.Put(s.bridge.Launcher)
	}
	if err == nil && !s.noSkill {
		if p.skill, err = planSkill(); err != nil {
			err = fmt.Errorf("%w; or add --no-skill", err)
		}
	}
	return p, err
}

func (s *setupRequest) show(p setupPlan) {
	switch {
	case !p.change.Empty():
	case s.remove:
		s.say("Nothing to change: %s has no entry %s.", p.entry.Path, p.entry.Name())
	default:
		s.say("Nothing to change: %s already has the entry %s.", p.entry.Path, p.entry.Name())
	}
	for _, change := range p.changes() {
		s.say("%s: in %s", s.target.Title, change.File.Path)
		for _, line := range change.Lines {
			colour := green
			if strings.HasPrefix(line, "-") {
				colour = red
			}
			_, _ = fmt.Fprintln(s.narration(), paint(s.narration(), colour, plainText(line)))
		}
	}
	if s.trust && s.target.CanTrust() {
		s.say(trustNotice, s.target.Title)
	}
}

// agree gets consent and plans again: a running client may rewrite its file while the person reads.
func (s *setupRequest) agree(ctx context.Context, shown setupPlan) (setupPlan, error) {
	if err := shown.changes()[0].File.Writable(); err != nil || s.yes {
		return shown, err
	}
	if !s.interactive() {
		return shown, errors.New("nothing was written; add --yes to make this change")
	}
	reply, err := s.ask(ctx, "Make this change? [y/N] ")
	if ctx.Err() != nil {
		return shown, exitWith(exitInterrupted)
	} else if err != nil || !slices.Contains([]string{"y", "yes"}, strings.ToLower(reply)) {
		return shown, errDeclined
	}
	plan, err := s.plan()
	if err == nil && !slices.EqualFunc(plan.changes(), shown.changes(), func(a, b setup.Change) bool { return slices.Equal(a.Lines, b.Lines) }) {
		err = fmt.Errorf("nothing was written, since the entry in %s or the Skill changed meanwhile; try again", shown.entry.Path)
	}
	return plan, err
}
