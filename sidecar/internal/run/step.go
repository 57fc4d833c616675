package run

import (
	"fmt"
	"slices"

	"dsh-mcp/sidecar/internal/fault"
)

// confirmWithinMs is how long a prompt whose sender got no answer may still be on its way into the log.
const confirmWithinMs = 5000

// StepKind is what a step is for.
type StepKind string

// A caller writes the task and its steers. All other kinds are our own follow-ups.
const (
	StepTask  StepKind = "task"
	StepSteer StepKind = "steer"
)

// Delivery says whether the Harness has a step.
type Delivery string

// Accepted means on disk. Unknown means that the Harness did not say, and its log will.
const (
	Pending  Delivery = "pending"
	Accepted Delivery = "accepted"
	Rejected Delivery = "rejected"
	Unknown  Delivery = "unknown"
)

// Step is one prompt of a run.
type Step struct {
	Kind      StepKind `json:"kind"`
	RequestID string   `json:"requestId"`
	Delivery  Delivery `json:"delivery"`
	// Joins means that it goes into the running turn, if there is one.
	Joins bool `json:"joins,omitempty"`
	// Stored means that a task's content is in the store until it is delivered. A follow-up has Text that long.
	Stored bool   `json:"stored,omitempty"`
	Text   string `json:"text,omitempty"`
	// RepeatedIn is the request id of the resume that has this step's content too, since the agent never read it.
	RepeatedIn string `json:"repeatedIn,omitempty"`
	// ConfirmBy is zero until the step is sent, and then how long it may yet turn up in a log that lacks it.
	ConfirmBy int64  `json:"confirmBy,omitempty"`
	MessageID string `json:"messageId,omitempty"`
	// Reconciled means that only the log showed its delivery.
	Reconciled bool `json:"reconciled,omitempty"`
	// NeverDelivered means that it was rejected before the Harness had it, so that its caller may send it again.
	NeverDelivered bool `json:"neverDelivered,omitempty"`
	// Error says why it was rejected, or is unconfirmed.
	Error *fault.Error `json:"error,omitempty"`
}

// Step returns the step with a request id, or nil.
func (r *Record) Step(requestID string) *Step {
	if at := slices.IndexFunc(r.Steps, func(step Step) bool { return step.RequestID == requestID }); at >= 0 {
		return &r.Steps[at]
	}
	return nil
}

// Settled reports whether it is known if the Harness has the step.
func (s *Step) Settled() bool { return s.Delivery == Accepted || s.Delivery == Rejected }

// IsCallers tells a task or a steer from a follow-up of ours.
func (s *Step) IsCallers() bool { return s.Kind == StepTask || s.Kind == StepSteer }

func (s *Step) unsent() bool { return s.Delivery == Pending && s.ConfirmBy == 0 }

// canResend reports whether the step's content outlasts its sender. No caller would retry such a one.
func (s *Step) canResend() bool { return s.Stored || s.Text != "" }

// wasAccepted also holds for a step that the Harness took and then lost in a crash.
func (s *Step) wasAccepted() bool {
	return s.Delivery == Accepted || s.Delivery == Rejected && !s.NeverDelivered && s.Error != nil && s.Error.Code == CodeNeverDelivered
}

func (s *Step) accept() { s.Delivery, s.Text, s.Error = Accepted, "", nil }

func (m *machine) reject(step *Step, cause *fault.Error, unsent bool) {
	// A retry must not bring back a stored prompt that was cancelled or withdrawn.
	promised := step.Stored && m.SessionID != ""
	step.NeverDelivered = !promised && (unsent || cause != nil && cause.Code == CodeNeverDelivered)
	step.Delivery, step.Text, step.Error = Rejected, "", cause
}

// NotRunning is the refusal of a steer that comes too early or too late.
func (r *Record) NotRunning() *fault.Error {
	refusal := fault.New(fault.WrongState, "run %s is not running, so it cannot be steered; reply to it instead", r.ID)
	refusal.RunID = r.ID
	return refusal
}

func (s Steer) apply(m *machine) {
	if m.Step(s.RequestID) != nil {
		return
	}
	step := Step{Kind: StepSteer, RequestID: s.RequestID, Delivery: Pending, Joins: true}
	if !m.TakesSteers() {
		m.reject(&step, m.NotRunning(), true)
	} else {
		m.Budget.tighten(s.Budget, m.now)
		if s.OutputSchema != nil {
			m.OutputSchema = s.OutputSchema
		}
	}
	m.Steps = append(m.Steps, step)
}

// followUp adds a prompt of our own, which sets the run to work again.
func (m *machine) followUp(kind StepKind, text string) {
	id := fmt.Sprintf("%s-%s-%d", m.RequestID(), kind, len(m.Steps))
	m.Steps = append(m.Steps, Step{Kind: kind, RequestID: id, Delivery: Pending, Text: text})
	m.EndedAfter, m.Stop, m.Memory.Review = 0, Stop{}, nil
}

// followUpFailed reports whether the last follow-up was refused or withdrawn, as another would be.
func (m *machine) followUpFailed() bool {
	last := &m.Steps[len(m.Steps)-1]
	return !last.IsCallers() && m.obs.Prompts[last.RequestID].Turn == 0
}

func countSteps(steps []Step, kind StepKind) (count int) {
	for i := range steps {
		if steps[i].Kind == kind {
			count++
		}
	}
	return count
}

// send hands over the steps that are unsent, one at a time.
func (m *machine) send() {
	at := slices.IndexFunc(m.Steps, func(step Step) bool { return step.unsent() })
	if at < 0 || m.underway(Send) || m.StopAsked() {
		return
	}
	m.Steps[at].ConfirmBy = m.now + confirmWithinMs
	m.start(Effect{Kind: Send, IDs: []string{m.Steps[at].RequestID}})
	if m.Steps[at].Kind != StepSteer {
		m.State = Sending
	}
}

func (m *machine) sent(result *Finished) {
	step := m.Step(result.IDs[0])
	step.ConfirmBy = m.now + confirmWithinMs
	switch {
	case step.Settled():
	case result.Doubt != nil:
		step.Delivery, step.Error = Unknown, result.Doubt
		if step.Kind == StepTask && !step.Stored {
			m.Warnings = append(m.Warnings, "the Harness did not confirm the prompt: "+result.Doubt.Message)
		}
	case result.Err == nil:
		step.accept()
	case result.NotBegun && result.Err.Retryable() && step.canResend():
		// It stays unconfirmed, and so is tried again.
	default:
		m.reject(step, result.Err, result.NotBegun)
		if step.Kind == StepTask {
			m.end(Failure(result.Err, m.now))
		}
	}
}

func (m *machine) sending(step *Step) bool {
	return slices.ContainsFunc(m.Memory.Underway, func(effect Effect) bool {
		return effect.Kind == Send && effect.IDs[0] == step.RequestID
	})
}

// reconcileSteps holds the steps that have been sent against the log.
func (m *machine) reconcileSteps() {
	for i := range m.Steps {
		step := &m.Steps[i]
		if step.Delivery == Rejected || step.unsent() || m.sending(step) {
			continue
		}
		switch prompt, found := m.obs.Prompts[step.RequestID]; {
		case found:
			step.MessageID = prompt.MessageID
			if !step.Settled() && m.onDisk(step, prompt) {
				step.accept()
				step.Reconciled = true
			}
		case m.due(step.ConfirmBy) && m.confirmed() != nil:
			m.giveUpOn(step)
		}
	}
}

// onDisk reports whether a step that the feed has shown would outlast a crash of the Harness.
func (m *machine) onDisk(step *Step, prompt Prompt) bool {
	switch {
	case !m.obs.Live:
		// A cold log was read from there.
		return true
	case step.Kind == StepTask && step.Delivery == Unknown:
		// Its caller has been told of the doubt. A Harness stores a session before it calls the model,
		// unless it has just died.
		return !prompt.Waiting && m.confirmed() != nil
	default:
		return m.confirmed() != nil && (m.obs.Flushed || !prompt.Waiting)
	}
}

func (m *machine) giveUpOn(step *Step) {
	switch {
	case m.obs.ReadAt < step.ConfirmBy:
		m.decision.Reread = true
	case step.Delivery == Accepted && step.Kind == StepTask:
		m.end(Failure(fault.New(CodeInterrupted, "the Harness's log no longer has this prompt; "+
			"read the session before sending it again"), m.now))
	case step.Delivery != Accepted && step.canResend():
		step.Delivery, step.ConfirmBy, step.Error = Pending, 0, nil
	case step.Kind == StepTask:
		m.end(Failure(NeverDelivered(), m.now))
	default:
		// A caller who may have been told that the step joined this run keeps this run under its key.
		acknowledged := step.Delivery == Accepted
		m.reject(step, NeverDelivered(), true)
		step.NeverDelivered = step.NeverDelivered && !acknowledged
	}
}

// stepInFlight returns the state that a step which is not yet in the log puts the run in, or "".
func (m *machine) stepInFlight() State {
	for i := range m.Steps {
		step := &m.Steps[i]
		switch _, found := m.obs.Prompts[step.RequestID]; {
		case step.unsent() || m.sending(step):
			return Sending
		case !found && step.Delivery != Rejected:
			return Unconfirmed
		}
	}
	return ""
}

// dropUnsent rejects the steps that have not been sent, and reports whether there were any.
func (m *machine) dropUnsent() (dropped bool) {
	for i := range m.Steps {
		if step := &m.Steps[i]; step.unsent() {
			m.reject(step, m.NotRunning(), true)
			dropped = true
		}
	}
	return dropped
}
