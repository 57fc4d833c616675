package run

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// TestScenarios plays the files in testdata. "admit" begins a run, with any fields of its record as
// JSON, and "working" also takes it into its first turn. Each line under "then" is a case of
// [world.play]. With -rewrite the test writes down what the run then does.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var w *world
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			if d.Cmd == "then" {
				for line := range strings.Lines(d.Input) {
					w.play(t, strings.Fields(line))
				}
				return w.describe()
			}
			w = newWorld()
			if err := json.Unmarshal([]byte(cmp.Or(d.Input, "{}")), &w.record); err != nil {
				t.Fatal(err)
			}
			w.ahead = make([]*Outcome, len(w.record.Queue.Ahead))
			if w.settle(nil); d.Cmd == "working" {
				for _, line := range []string{"finish prepare", "finish send", "turn"} {
					w.play(t, strings.Fields(line))
				}
				w.effects = nil
			}
			return w.describe()
		})
	})
}

func (w *world) play(t *testing.T, words []string) {
	// With a leading "unseen", the runner does not look before the next line.
	unseen := words[0] == "unseen"
	if unseen {
		words = words[1:]
	}
	words = append(words, "", "")
	var input Input
	switch first, second := words[1], words[2]; words[0] {
	case "finish":
		input = w.finish(t, EffectKind(first), second)
	case "cancel":
		input = Cancel{WholeSession: first == "session"}
	case "steer":
		limit, _ := strconv.ParseInt(second, 10, 64)
		input = Steer{RequestID: first, Budget: Budget{MaxTurnMs: limit}}
	case "panic":
		input = Fail{Cause: fault.New(fault.Internal, "a bug")}
	case "lose-session":
		input = SessionLost{Cause: fault.New(CodeSessionUnusable, "it is damaged")}
	case "restart":
		w.restart()
	case "wait":
		pause, _ := time.ParseDuration(first)
		w.now += pause.Milliseconds()
	case "jump":
		by, _ := time.ParseDuration(first)
		if w.now += by.Milliseconds(); second != "unnoticed" {
			w.record = *w.record.AfterJump(by.Milliseconds(), w.now)
		}
	default:
		w.move(t, words[0], first, second)
	}
	if !unseen {
		w.settle(input)
	}
}

// move changes the session.
func (w *world) move(t *testing.T, verb, first, second string) {
	switch verb {
	case "enqueue":
		w.enqueue(first)
	case "withdrawn":
		w.dequeue(first, true)
	case "turn":
		w.startTurn()
	case "end":
		w.endTurn(cordis.TurnEnd{Reason: cmp.Or(first, cordis.EndCompleted), AbortedBy: second, Message: "the model is unwell"})
	case "tokens":
		count, _ := strconv.ParseInt(first, 10, 64)
		w.append(cordis.Event{Type: cordis.EventAssistant, Message: &cordis.Message{Usage: cordis.Usage{Input: count}, Interrupted: second != ""}})
	case "job":
		w.startJob(first)
	case "job-is":
		w.editJob(first, func(job *cordis.Job) {
			if job.Killed, job.Detached = second == "killed", second == "detached"; !job.Detached {
				job.EndedAt = w.now
			}
		})
	case "jobs-unseen":
		w.work.Jobs, w.work.Unseen = nil, []string{cordis.UnseenJobs}
	case "subagent":
		w.call("subagent", "{}")
		w.work.Subagents, w.subagents = []string{"child"}, []fold.Turn{{StartedAt: w.now}}
	case "subagent-ends":
		w.work.Subagents = nil
		w.subagents = []fold.Turn{{StartedAt: w.subagents[0].StartedAt, EndedAt: w.now, End: &cordis.TurnEnd{Reason: first}}}
	case "goal":
		if w.work.Goal = nil; first != "cleared" {
			w.work.Goal = &cordis.Goal{Phase: first, Armed: second == "armed", UpdatedAt: w.now, Rounds: 2}
		}
	case "crash":
		if w.log.OpenTurn() != nil {
			w.endTurn(cordis.TurnEnd{Reason: cordis.EndInterrupted})
		}
		w.cold, w.work = true, cordis.Work{}
		w.restart()
	case "ahead":
		turn, _ := strconv.Atoi(second)
		w.ahead[slices.Index(w.ahead, nil)] = &Outcome{Verdict: Verdict(first), Turn: turn, Dequeued: second == "dequeued", FinishedAt: w.now}
	default:
		t.Fatalf("unknown line %q", verb)
	}
}

// finish ends an effect: well, or as how says.
func (w *world) finish(t *testing.T, kind EffectKind, how string) Finished {
	result, found := w.finishing(kind)
	if !found {
		t.Fatalf("no %s is under way in %s", kind, w.describe())
	}
	failed := Finished{Effect: result.Effect}
	switch how {
	case "":
		if kind == Send {
			w.enqueue(result.IDs[0])
		}
		return result
	case "refused":
		failed.Err = fault.New("refused", "the Harness will not")
	case "disk-full":
		failed.Err, failed.NotBegun = fault.New(fault.StoreFailed, "the disk is full"), true
	case "no-reply":
		failed.Doubt = fault.New(fault.HostFailed, "no reply came")
	case "aborted":
		failed.Aborted = true
	case "failing":
		failed.Command = &CommandEnd{ExitCode: new(1)}
	case "timed-out":
		failed.Command = &CommandEnd{TimedOut: true}
	case "bad-output":
		failed.Review = &Review{Turn: result.Turn, OutputProblem: "it is prose", Repair: "again"}
	case "out-of-scope":
		failed.Review = &Review{Turn: result.Turn, OutOfScope: []string{"a_test.go"}}
	default:
		t.Fatalf("unknown ending %q", how)
	}
	return failed
}
