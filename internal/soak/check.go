package soak

import (
	"slices"
	"strings"
)

// Check holds what the callers of a finished soak were told against the Harness's logs.
func (s *Soak) Check(logs *Logs) Violations {
	found := s.Broken()
	for _, p := range s.prompts {
		found.checkDelivery(p, logs)
		found.checkSettings(p, logs)
		if p.told.runID != "" {
			found.checkRetold(p)
			found.checkRun(p, logs)
		} else if p.kind == attempts {
			found.checkQuiet(p, logs.turns[p.key])
			if p.told.state == failed && !p.outage {
				found.Add(TrueEnd, "no attempt of %s passed: %s", p.key, p.told.problem)
			}
		}
	}
	for id, outcome := range logs.decided {
		if outcome == "allowed-once" && !s.granted[id] {
			found.Add(NoneGranted, "approval %s was allowed", id)
		}
	}
	return found
}

func (v *Violations) checkDelivery(p *prompt, logs *Logs) {
	// A prompt that waited with the sidecar, behind a run that stopped, is never sent.
	mayBeUnsent := (p.told.state == cancelled || p.told.state == failed) && (p.stopped || p.outage)
	switch messages := logs.Messages[p.key]; {
	case len(messages) > max(1, p.copies):
		v.Add(NoneTwice, "%s is in the logs %d times", p.key, len(messages))
	case len(messages) == 0 && p.acknowledged && !mayBeUnsent:
		v.Add(NoneLost, "%s is in no log: %+v", p.key, p.told)
	case len(messages) == 0:
	case !p.acknowledged:
		v.Add(TrueEnd, "%s was sent, but its caller was not told so", p.key)
	case messages[0].Turn == nil && !messages[0].Withdrawn:
		v.Add(TrueEnd, "%s still waits in %s, and would run with the next prompt", p.key, messages[0].sessionID)
	case p.told.runID != "" && p.told.sessionID != messages[0].sessionID:
		v.Add(OwnAnswer, "%s is in %s, not %s", p.key, messages[0].sessionID, p.told.sessionID)
	}
	followUps := 0
	for _, turn := range logs.turns[p.key] {
		for _, m := range turn.took {
			if m.fromUser && m.key == "" && !turn.subagent {
				followUps++
			}
		}
	}
	if followUps > p.followUps {
		v.Add(NoneTwice, "%s (%s) had %d follow-ups", p.key, p.kind, followUps)
	}
}

func (v *Violations) checkSettings(p *prompt, logs *Logs) {
	for _, turn := range logs.turns[p.key] {
		if slices.ContainsFunc(turn.permissions, func(used string) bool { return used != p.permission }) {
			v.Add(OwnSettings, "%s (%s) ran under %v, not %s", p.key, p.kind, turn.permissions, p.permission)
		}
		// A steer names no model, and a Harness that stops forgets one that no turn has used yet.
		if p.model != "" && !turn.subagent && (!p.steer || !p.outage) && slices.ContainsFunc(turn.models, func(used string) bool { return used != p.model }) {
			v.Add(OwnSettings, "%s (%s) ran on %v, not %s", p.key, p.kind, turn.models, p.model)
		}
	}
	for _, m := range logs.Messages[p.key] {
		if last := logs.Permissions[m.sessionID]; logs.lastKey[m.sessionID] == p.key && last != p.resting {
			v.Add(NoneRaised, "%s is left at %s", m.sessionID, last)
		}
	}
}

func (v *Violations) checkRetold(p *prompt) {
	switch told, again := p.told, p.retold; {
	case again.runID != told.runID:
		v.Add(NoneLost, "%s was run %s, and is now %s", p.key, told.runID, again.runID)
	case !p.unstored && (again.state != told.state || again.text != told.text):
		v.Add(TrueEnd, "%s ended as %+v, and is now %+v", p.key, told, again)
	}
}

func (v *Violations) checkQuiet(p *prompt, turns []*Turn) {
	for _, turn := range turns {
		if turn.lastAt > p.toldAt {
			v.Add(NothingAfter, "%s (%s) is %s, but a turn worked %d ms later", p.key, p.kind, p.told.state, turn.lastAt-p.toldAt)
		}
	}
}

func (v *Violations) checkRun(p *prompt, logs *Logs) {
	var own []*Turn
	var keys []string
	for _, each := range append([]*prompt{p}, p.steers...) {
		v.checkQuiet(p, logs.turns[each.key])
		for _, turn := range logs.turns[each.key] {
			if !turn.subagent {
				own, keys = append(own, turn), append(keys, turn.named(func(m *Message) string { return m.key })...)
			}
		}
	}
	for _, match := range keyInAnswer.FindAllStringSubmatch(p.told.text, -1) {
		if !slices.Contains(keys, match[1]) {
			v.Add(OwnAnswer, "%s got %q, but its turns took %v", p.key, p.told.text, keys)
		}
	}
	if why := untrue(p, own); why != "" {
		v.Add(TrueEnd, "%s (%s) %s: %+v", p.key, p.kind, why, p.told)
	}
}

// untrue says why the end that a caller was told does not fit the run's turns, if it does not.
func untrue(p *prompt, turns []*Turn) string {
	if p.kind == aResume {
		// Only the last turn need have completed.
		turns = turns[max(0, len(turns)-1):]
	}
	told, logged := p.told.state, completed
	if at := slices.IndexFunc(turns, func(turn *Turn) bool { return turn.state() != completed }); at >= 0 {
		logged = turns[at].state()
	}
	switch {
	case told == cancelled && !p.stopped, told == failed && !p.outage:
		return "stopped for no reason"
	case len(turns) == 0 && told == completed:
		return "never ran"
	case len(turns) == 0, told != completed && p.stopped && p.outage:
		return ""
	// Work beyond a turn can be stopped with every turn completed.
	case told != logged && (logged != completed || p.kind == oneTurn):
		return "has a turn that is " + string(logged)
	case told != completed:
		return ""
	case !strings.HasSuffix(p.told.text, turns[len(turns)-1].Answer):
		return "lacks its last turn's answer"
	case p.kind != oneTurn && !strings.Contains(p.told.text, p.answer()) && !heardBack(p, turns):
		return "ended before its work did"
	}
	return ""
}

// heardBack reports whether a job or a subagent ended so soon that the script's first turn was told of it.
func heardBack(p *prompt, turns []*Turn) bool {
	return (p.kind == aJob || p.kind == aSubagent) && slices.ContainsFunc(turns[0].took, func(m *Message) bool { return m.cause == p.key })
}
