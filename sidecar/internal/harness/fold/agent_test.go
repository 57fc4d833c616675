package fold_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"dsh-mcp/cordis"
)

// fate is what became of a prompt, as the agent knows it from its own acts.
type fate struct {
	Turn      int
	Withdrawn bool
	// Behind is how the turn ended that left it waiting.
	Behind string
}

// The agent's two inbox lists.
const (
	queued = iota
	steered
)

// agent is a small model of the Harness's agent loop and inbox. It shares no code with the fold:
// it acts, notes what it did, and logs events as the Harness would.
type agent struct {
	random *rand.Rand
	header cordis.Header
	// events has an entry for each seq; those of types that are not carried have no Type.
	events []cordis.Event
	inbox  [2][]cordis.Queued
	// running is false after a turn was abandoned, although the log has no end for it.
	running, abandoned bool

	fates map[string]fate
	// ends and answers have an entry for each turn.
	ends    []string
	answers []string
}

func newAgent(seed uint64) *agent {
	return &agent{random: rand.New(rand.NewPCG(seed, 0)), header: cordis.Header{ID: "s"}, fates: map[string]fate{}}
}

func (a *agent) clone() *agent {
	c := *a
	c.events, c.ends, c.answers, c.fates = slices.Clip(a.events), slices.Clone(a.ends), slices.Clone(a.answers), maps.Clone(a.fates)
	c.inbox = [2][]cordis.Queued{slices.Clone(a.inbox[queued]), slices.Clone(a.inbox[steered])}
	return &c
}

func (a *agent) log(event cordis.Event) {
	event.Seq = int64(len(a.events))
	event.Time = 10 * event.Seq
	a.events = append(a.events, event)
}

func (a *agent) word() string { return fmt.Sprintf("%x ", a.random.Uint32()) }

func (a *agent) splice(list, start, removed int, withdrawn bool, inserted ...cordis.Queued) {
	a.log(cordis.Event{Type: cordis.EventInbox, Splice: &cordis.Splice{
		NextStep: list == steered, Start: start, Removed: removed, Withdrawn: withdrawn, Inserted: inserted,
	}})
	a.inbox[list] = slices.Replace(a.inbox[list], start, start+removed, inserted...)
}

func (a *agent) decide(message cordis.Queued, to fate) {
	if message.RequestID != "" {
		a.fates[message.RequestID] = to
	}
}

func (a *agent) send(list int, message cordis.Queued) {
	a.splice(list, len(a.inbox[list]), 0, false, message)
	a.decide(message, fate{})
	if !a.running {
		a.startTurn()
	}
}

func (a *agent) claim(list, count int) {
	taken := slices.Clone(a.inbox[list][:min(count, len(a.inbox[list]))])
	if len(taken) > 0 {
		a.splice(list, 0, len(taken), false)
	}
	for _, message := range taken {
		a.decide(message, fate{Turn: len(a.ends)})
		// A turn that is cancelled at once logs no message.
		if a.random.IntN(4) > 0 {
			a.log(cordis.Event{Type: cordis.EventUserMessage, Message: &cordis.Message{Source: "user", Text: message.MessageID}})
		}
	}
}

func (a *agent) leaveWaiting(behind string) {
	for _, message := range slices.Concat(a.inbox[:]...) {
		a.decide(message, fate{Behind: behind})
	}
}

func (a *agent) startTurn() {
	a.running, a.abandoned = true, false
	a.ends, a.answers = append(a.ends, ""), append(a.answers, "")
	a.log(cordis.Event{Type: cordis.EventTurnStart, Turn: len(a.ends)})
	a.leaveWaiting("")
	a.claim(steered, len(a.inbox[steered]))
	a.claim(queued, 1)
}

func (a *agent) stop(reason string) {
	a.running, a.ends[len(a.ends)-1] = false, reason
	a.leaveWaiting(reason)
}

func (a *agent) endTurn(reason string) {
	a.log(cordis.Event{Type: cordis.EventTurnEnd, End: &cordis.TurnEnd{Reason: reason}})
	a.stop(reason)
	a.abandoned = false
	if reason == cordis.EndCompleted && len(a.inbox[queued]) > 0 {
		a.startTurn()
	}
}

// repair ends a turn that a dead Harness left open, as a later one does.
func (a *agent) repair() {
	if a.running || a.abandoned {
		a.endTurn(cordis.EndInterrupted)
	}
}

// step is one thing that happens: the agent works, or somebody prompts it or edits its inbox.
func (a *agent) step() {
	list := a.random.IntN(2)
	switch choice := a.random.IntN(20); {
	case choice < 4:
		a.send(list, cordis.Queued{MessageID: a.word(), RequestID: a.word()})
	case choice < 5:
		a.send(list, cordis.Queued{MessageID: a.word()}) // The Harness's own, as when a subagent reports.
	case choice < 8:
		a.editInbox(list)
	case choice < 9:
		a.log(cordis.Event{Type: cordis.EventTitle, Value: a.word()})
	case choice < 10:
		a.log(cordis.Event{})
	case a.running:
		a.work()
	}
}

// editInbox withdraws, rewords or promotes a waiting message, as the page can.
func (a *agent) editInbox(list int) {
	if len(a.inbox[list]) == 0 {
		return
	}
	at := a.random.IntN(len(a.inbox[list]))
	switch message, choice := a.inbox[list][at], a.random.IntN(3); {
	case choice == 0:
		a.splice(list, at, 1, true, message)
	case choice == 1 && list == queued && a.running:
		a.splice(list, at, 1, true)
		a.send(steered, message)
	default:
		a.splice(list, at, 1, true)
		a.decide(message, fate{Withdrawn: true})
	}
}

func (a *agent) work() {
	switch choice := a.random.IntN(10); {
	case choice < 3:
		text := a.word()
		a.answers[len(a.answers)-1] += text
		a.log(cordis.Event{Type: cordis.EventAssistant, Message: &cordis.Message{Text: text, Usage: cordis.Usage{Output: 1}}})
	case choice < 5:
		id := a.word()
		a.log(cordis.Event{Type: cordis.EventToolCall, Call: &cordis.ToolCall{ID: id, Name: "bash", Arguments: []byte(`{"command":"ls"}`)}})
		a.log(cordis.Event{Type: cordis.EventApprovalAsked, Approval: &cordis.Approval{ID: id, CallID: id}})
		a.log(cordis.Event{Type: cordis.EventApprovalDecided, Approval: &cordis.Approval{ID: id, Outcome: "rejected"}})
		a.log(cordis.Event{Type: cordis.EventToolResult, Result: &cordis.ToolResult{CallID: id, IsError: choice == 3}})
	case choice < 8 && len(a.inbox[steered]) > 0:
		a.claim(steered, len(a.inbox[steered]))
	case choice < 8:
		a.endTurn(cordis.EndCompleted)
	case choice < 9:
		a.endTurn([]string{cordis.EndAborted, cordis.EndError}[a.random.IntN(2)])
	default:
		a.stop(cordis.EndAborted)
		a.abandoned = true
	}
}

// read returns the log from a seq on, as a live session shows it.
func (a *agent) read(from int64) cordis.Log {
	return cordis.Log{
		Header: a.header, NextSeq: int64(len(a.events)), Live: true, Running: a.running,
		Events: slices.DeleteFunc(slices.Clone(a.events), func(event cordis.Event) bool { return event.Type == "" || event.Seq < from }),
	}
}
