package fold

import (
	"slices"

	"dsh-mcp/cordis"
)

// Prompt is what became of one request id. It waits in the inbox until a turn takes it or it is
// withdrawn.
type Prompt struct {
	MessageID string
	// Turn took it up.
	Turn *Turn
	// Read means that it entered the conversation. A turn can end between taking it up and that.
	Read      bool
	Withdrawn bool
	// Behind is the end of the turn that left it waiting, with no turn since. Unless the agent
	// goes on by itself, such a prompt is parked until another one wakes the session.
	Behind *cordis.TurnEnd
}

// Waiting reports whether the prompt is still in the inbox.
func (p Prompt) Waiting() bool { return p.Turn == nil && !p.Withdrawn }

// inbox replays the Harness's two lists. It is the only sure link from a prompt to its turn: a
// turn that is cancelled at once logs no user message.
type inbox struct {
	nextTurn, nextStep []cordis.Queued
	prompts            map[string]*Prompt
	// unread are those that the open turn has taken for its next step.
	unread []*Prompt
}

// Prompt returns the fate of the prompt with that request id, if the log has it.
func (b *inbox) Prompt(requestID string) (Prompt, bool) {
	if prompt := b.prompts[requestID]; prompt != nil {
		return *prompt, true
	}
	return Prompt{}, false
}

// WaitingPrompts counts the prompts in the inbox.
func (b *inbox) WaitingPrompts() int { return len(b.waiting()) }

func (b *inbox) waiting() []*Prompt {
	var waiting []*Prompt
	for _, queued := range slices.Concat(b.nextTurn, b.nextStep) {
		if prompt := b.prompts[queued.RequestID]; prompt != nil {
			waiting = append(waiting, prompt)
		}
	}
	return waiting
}

func (b *inbox) splice(splice *cordis.Splice, open *Turn) {
	list := &b.nextTurn
	if splice.NextStep {
		list = &b.nextStep
	}
	start := min(max(splice.Start, 0), len(*list))
	end := start + min(max(splice.Removed, 0), len(*list)-start)
	for _, queued := range (*list)[start:end] {
		prompt := b.prompts[queued.RequestID]
		switch {
		case prompt == nil:
		case splice.Withdrawn || open == nil:
			prompt.Withdrawn = true
		default:
			prompt.Turn, open.Prompted, b.unread = open, true, append(b.unread, prompt)
		}
	}
	// The page edits or promotes a waiting prompt by removing it and inserting it again.
	for _, queued := range splice.Inserted {
		if queued.RequestID == "" {
			continue
		}
		prompt := &Prompt{MessageID: queued.MessageID}
		if edited := b.prompts[queued.RequestID]; edited != nil && end > start {
			prompt.Behind = edited.Behind
		}
		b.prompts[queued.RequestID] = prompt
	}
	*list = slices.Replace(*list, start, end, splice.Inserted...)
}

// markRead notes that a step has logged its input, which it does all at once.
func (b *inbox) markRead() {
	for _, prompt := range b.unread {
		prompt.Read = true
	}
	b.unread = nil
}

// strand records what the waiting prompts are left behind; nil means that the agent works again.
func (b *inbox) strand(end *cordis.TurnEnd) {
	for _, prompt := range b.waiting() {
		prompt.Behind = end
	}
}

// strandRest is like strand, but keeps a cause that is already known.
func (b *inbox) strandRest(end *cordis.TurnEnd) {
	for _, prompt := range b.waiting() {
		if prompt.Behind == nil {
			prompt.Behind = end
		}
	}
}
