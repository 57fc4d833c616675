package toolkit

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"dsh-mcp/sidecar/internal/base/isotime"
)

const (
	tasksExtension = "io.modelcontextprotocol/tasks"

	methodGetTask    = "tasks/get"
	methodUpdateTask = "tasks/update"
	methodCancelTask = "tasks/cancel"

	pollInterval       = time.Second
	maxRememberedTasks = 256
)

// Task is how the work that a call began stands. It is working unless it has Forms, has a Result
// or was Cancelled.
type Task struct {
	ID, Message          string
	CreatedAt, UpdatedAt time.Time
	// Forms wait for the user. A key must stand for one question for as long as the task lasts.
	Forms map[string]Form
	// Result is what the tool would have returned.
	Result any
	// Early says that Result comes while the work goes on. The task keeps it all the same.
	Early     bool
	Cancelled bool
}

// Tasks looks tasks up by their ids alone, so that they outlive the process.
type Tasks struct {
	// Read takes the call's Answers, if it has any, and returns the task as it then stands.
	Read   func(ctx context.Context, call *Call, id string) (Task, error)
	Cancel func(ctx context.Context, call *Call, id string) error
}

// Defer makes the client poll a task in place of getting the handler's result. Call it only if
// [Call.CanDefer], and only when [Tasks.Read] can find the task.
func (c *Call) Defer(task Task) { c.task = &task }

type taskParams struct {
	mcp.ParamsBase
	TaskID         string               `json:"taskId"`
	InputResponses mcp.InputResponseMap `json:"inputResponses"`
}

// taskReply has only ResultType where it acknowledges an update or a cancel.
type taskReply struct {
	mcp.ResultBase
	ResultType string `json:"resultType"`
	*taskState
}

type taskState struct {
	TaskID         string              `json:"taskId"`
	Status         string              `json:"status"`
	StatusMessage  string              `json:"statusMessage,omitempty"`
	CreatedAt      string              `json:"createdAt"`
	LastUpdatedAt  string              `json:"lastUpdatedAt"`
	TTLMs          *int64              `json:"ttlMs"`
	PollIntervalMs int64               `json:"pollIntervalMs"`
	InputRequests  mcp.InputRequestMap `json:"inputRequests,omitempty"`
	Result         *mcp.CallToolResult `json:"result,omitempty"`
}

// deferredError carries a new task past the SDK, whose tool handlers can return no such thing.
type deferredError struct{ reply *taskReply }

func (*deferredError) Error() string { return "the call has become a task" }

func (s *Set) offerTasks() {
	for _, method := range []string{methodGetTask, methodUpdateTask, methodCancelTask} {
		// It fails only for the name of a standard method.
		_ = mcp.AddReceivingCustomMethod(s.server, method, func(ctx context.Context, session *mcp.ServerSession, params *taskParams) (*taskReply, error) {
			return s.serveTask(ctx, method, session.InitializeParams().Capabilities, params)
		})
	}
}

func (s *Set) hasTasksFor(capabilities *mcp.ClientCapabilities) bool {
	return s.Tasks != nil && capabilities != nil && capabilities.Extensions[tasksExtension] != nil
}

func (s *Set) deferCall(call *Call) error {
	s.tasks.set(call.Caller.ID, call.task.ID, taskNotes{notes: call.notes})
	state := stateOf(call.task)
	state.StatusMessage = strings.Join(append([]string{state.StatusMessage}, call.notes...), " ")
	return &deferredError{&taskReply{ResultType: "task", taskState: state}}
}

func (s *Set) serveTask(ctx context.Context, method string, capabilities *mcp.ClientCapabilities, params *taskParams) (*taskReply, error) {
	if !s.hasTasksFor(capabilities) {
		failure := rpcError(mcp.CodeMissingRequiredClientCapabilities, "%s needs the extension %s among the request's capabilities", method, tasksExtension)
		failure.Data = []byte(`{"requiredCapabilities":{"extensions":{"` + tasksExtension + `":{}}}}`)
		return nil, failure
	}
	ctx, _, call := begin(ctx)
	call.Caller.Sandbox = codexSandbox(params.Meta, call.Caller.Project)
	call.CanAsk = showsForms(capabilities)
	reply := &taskReply{ResultType: "complete"}
	var err error
	switch method {
	case methodCancelTask:
		err = s.Tasks.Cancel(ctx, call, params.TaskID)
	case methodUpdateTask:
		call.Answers = answersIn(params.InputResponses)
		_, err = s.readTask(ctx, call, params.TaskID)
	default:
		reply.taskState, err = s.readTask(ctx, call, params.TaskID)
	}
	if err != nil {
		return nil, readError(err)
	}
	return reply, nil
}

func (s *Set) readTask(ctx context.Context, call *Call, id string) (*taskState, error) {
	// Read comes first in any case, since it checks the caller's rights.
	task, err := s.Tasks.Read(ctx, call, id)
	if err != nil {
		return nil, err
	}
	known := s.tasks.get(call.Caller.ID, id)
	if known.final != nil {
		return known.final, nil
	}
	state := stateOf(&task)
	switch {
	case task.Cancelled:
		state.Status = "cancelled"
	case task.Result != nil:
		state.Status = "completed"
		state.Result, err = succeeded(&Tool{}, task.Result, slices.Concat(known.notes, call.notes))
	case len(task.Forms) > 0:
		state.Status, state.InputRequests = "input_required", requestsFor(task.Forms)
	}
	if task.Early && err == nil {
		s.tasks.set(call.Caller.ID, id, taskNotes{final: state})
	}
	return state, err
}

func stateOf(task *Task) *taskState {
	return &taskState{
		TaskID: task.ID, Status: "working", StatusMessage: task.Message, PollIntervalMs: pollInterval.Milliseconds(),
		CreatedAt: isotime.FromMs(task.CreatedAt.UnixMilli()), LastUpdatedAt: isotime.FromMs(task.UpdatedAt.UnixMilli()),
	}
}

// taskNotes is what a task's id cannot tell. Losing it loses a note, or shows a form again.
type taskNotes struct {
	// notes are those of the call that began the task.
	notes []string
	// final is the state of a task that ended early.
	final *taskState
}

// taskMemory has the notes of the newest tasks, by caller and id.
type taskMemory struct {
	mu    sync.Mutex
	notes map[[2]string]taskNotes
	order [][2]string
}

func (m *taskMemory) get(caller, id string) taskNotes {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.notes[[2]string{caller, id}]
}

func (m *taskMemory) set(caller, id string, notes taskNotes) {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := [2]string{caller, id}
	if m.notes == nil {
		m.notes = map[[2]string]taskNotes{}
	}
	if _, known := m.notes[key]; !known {
		m.order = append(m.order, key)
	}
	if m.notes[key] = notes; len(m.order) > maxRememberedTasks {
		delete(m.notes, m.order[0])
		m.order = m.order[1:]
	}
}
