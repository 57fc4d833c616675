package approval_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/admission"
	"dsh-mcp/sidecar/internal/approval"
	"dsh-mcp/sidecar/internal/auth/access"
	. "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fake"
	"dsh-mcp/sidecar/internal/run"
)

const answering = `{"answerUserRequests": true}`

var (
	deny      = run.Policy{OnRequest: run.DenyRequests}
	touchOnly = run.Policy{OnRequest: run.DenyRequests, Allow: []string{"touch"}}
)

// readOnly returns a task that can write only by a grant.
func readOnly(b *Bench, policy run.Policy, steps ...model.Step) *admission.Request {
	request := b.Task(steps...)
	request.Policy, request.PermissionPreset = policy, access.ReadOnly
	return request
}

func escalate(command string) model.Step { return model.Escalate(command, "to write") }

func escalateTo(sandbox, workdir, command string) model.Step {
	return model.Call("bash", map[string]any{
		"command": command, "description": "Write", "workdir": workdir, "sandbox_permissions": sandbox, "justification": "to write",
	})
}

func wantDecisions(b *Bench, record *run.Record, want ...string) {
	b.T.Helper()
	var got []string
	for _, d := range record.Outcome.Digest.Decisions {
		got = append(got, strings.TrimSpace(fmt.Sprint(d.Request, ": ", d.Outcome, " ", d.By, " ", d.Caller)))
	}
	Equal(b, strings.Join(got, "\n"), strings.Join(want, "\n"))
}

func TestDenyNeedsNoSettingAndGrantsNothing(t *testing.T) {
	Test(t, "", func(b *Bench) {
		record := b.Complete(readOnly(b, deny, escalate("touch a"), model.ExitPlanMode("# Plan"), model.Ask("Which?", "red"), model.EchoResult()))
		wantDecisions(b, record, "touch a: rejected policy", "# Plan: rejected policy", "Which?: answered policy")
		b.Contains(record.Outcome.Text(), `"selected":[]`, "what you assumed")
		b.Contains(b.Harness.Turns(record.SessionID)[0].Prompts[0], "Nobody is there to answer")
		Equal(b, b.Exists("a"), false)
	})
}

func TestAPolicyEndsWithItsRun(t *testing.T) {
	Test(t, answering, func(b *Bench) {
		first := b.Complete(readOnly(b, touchOnly, model.Subagent(escalate("touch a"))))
		wantDecisions(b, first, "touch a: allowed-once policy")
		second := b.Start(b.Next(first, model.Subagent(escalate("touch b")), escalate("touch c")))
		Equal(b, b.WaitFor(second, time.Minute).Pending[0].Command, "touch c")
		wantDecisions(b, ended(b, second), "touch b: rejected harness", "touch c: rejected timeout")

		b.Harness.TypeOnPage(b.T, first.SessionID, model.Script(escalate("touch d")))
		b.Start(withPolicy(b.Next(first), touchOnly))
		time.Sleep(time.Minute)
		Equal(b, b.Exists("b") || b.Exists("c") || b.Exists("d"), false)
	})
}

func withPolicy(request *admission.Request, policy run.Policy) *admission.Request {
	request.Policy = policy
	return request
}

// ended lets every deadline pass first, since a wait would end at the request.
func ended(b *Bench, record *run.Record) *run.Record {
	b.T.Helper()
	time.Sleep(Patience)
	return b.Ended(record, run.Completed)
}

func TestAPolicyOutlastsTheSidecarAndALostAnswer(t *testing.T) {
	Test(t, answering, func(b *Bench) {
		record := b.Start(readOnly(b, touchOnly, model.Sleep(time.Minute), escalate("touch a"), model.Subagent(model.Sleep(time.Second), escalate("touch b")), escalate("rm a")))
		b.Kill()
		time.Sleep(time.Hour)
		b.Harness.Once("Answer", fake.Fault{Lose: true})
		b.Open()
		wantDecisions(b, b.Ended(record, run.Completed), "touch a: allowed-once policy", "touch b: allowed-once policy", "rm a: rejected policy")
		Equal(b, b.Exists("a") && b.Exists("b"), true)
	})
}

// loseLogs makes every read of a log fail until mend is called.
func loseLogs(b *Bench) (mend func()) {
	return b.Harness.Intercept(func(call fake.Call) *fake.Fault {
		if call.Method == "Log" {
			return &fake.Fault{Lose: true}
		}
		return nil
	})
}

func TestAPolicyWaitsForALogThatCannotBeReadYet(t *testing.T) {
	Test(t, answering, func(b *Bench) {
		record := b.Start(readOnly(b, touchOnly, model.Sleep(time.Minute), escalate("touch a")))
		time.Sleep(time.Minute - time.Second)
		mend := loseLogs(b)
		time.Sleep(3 * time.Second)
		mend()
		wantDecisions(b, ended(b, record), "touch a: allowed-once policy")
	})
}

func TestAnAnswerThatMeetsALostLogMayBeRetried(t *testing.T) {
	Test(t, answering, func(b *Bench) {
		for _, step := range []model.Step{escalate("touch a"), model.Ask("Which?", "red")} {
			record := b.Start(readOnly(b, run.Policy{}, step))
			id, mend := b.WaitFor(record, time.Minute).Pending[0].ID, loseLogs(b)
			_, err := b.Approvals.Answer(b.T.Context(), b.Caller, id, approval.Allow, nil)
			Equal(b, fault.Of(err).Code, fault.HostFailed)
			mend()
			_, err = b.Approvals.Answer(b.T.Context(), b.Caller, id, approval.Deny, nil)
			b.Must(err)
		}
	})
}

func TestARunsDeadlineHoldsWithAnsweringOffAndAcrossARestart(t *testing.T) {
	Test(t, "", func(b *Bench) {
		record := b.Start(readOnly(b, run.Policy{RequestTimeoutMs: time.Hour.Milliseconds()}, escalate("touch a"), model.Ask("Which?", "red")))
		time.Sleep(50 * time.Minute)
		b.Restart()
		record = ended(b, record)
		wantDecisions(b, record, "touch a: rejected timeout", "Which?: answered timeout")
		Equal(b, (record.Outcome.FinishedAt-record.StartedAt)/time.Minute.Milliseconds(), 120)
	})
}

func TestARunsDeadlineReplacesTheSettings(t *testing.T) {
	Test(t, answering, func(b *Bench) {
		record := b.Start(readOnly(b, run.Policy{RequestTimeoutMs: (8 * time.Hour).Milliseconds(), Allow: []string{"mkdir"}},
			escalate("touch a"), escalate("touch b"), escalate("touch c")))
		time.Sleep(7 * time.Hour)
		_, err := b.Approvals.Answer(b.T.Context(), b.Caller, b.WaitFor(record, Patience).Pending[0].ID, approval.Allow, nil)
		b.Must(err)
		page := b.Harness.Connect()
		b.Must(page.Answer(b.T.Context(), cordis.Answer{Key: settledOn(b, record).Key, Verdict: cordis.VerdictRefuse}))
		settledOn(b, record)
		b.Must(b.Admission.Cancel(b.T.Context(), b.Caller, record.ID, admission.Key{}))
		time.Sleep(time.Minute)
		wantDecisions(b, b.Ended(record, run.Cancelled), "touch a: allowed-once caller tester", "touch b: rejected page", "touch c: cancelled")
	})
}

// settledOn returns the request that a run is at after a while.
func settledOn(b *Bench, record *run.Record) approval.Pending {
	time.Sleep(time.Minute)
	return b.WaitFor(record, Patience).Pending[0]
}

func TestAllowKeepsToTheRunsFolder(t *testing.T) {
	Test(t, answering, func(b *Bench) {
		elsewhere := b.TempDir()
		b.Must(os.Mkdir(filepath.Join(b.Cwd, "sub"), 0o755))
		b.Must(os.Symlink(elsewhere, filepath.Join(b.Cwd, "link")))
		for workdir, outcome := range map[string]string{
			"sub": "allowed-once", b.Cwd: "allowed-once", elsewhere: "rejected", "..": "rejected", "link": "rejected",
			b.Cwd + "/link/..": "rejected", "absent": "rejected",
		} {
			record := b.Complete(readOnly(b, touchOnly, escalateTo(access.FullAccess, workdir, "touch a")))
			Equal(b, workdir+" "+record.Outcome.Digest.Decisions[0].Outcome, workdir+" "+outcome)
		}
	})
}

func TestAllowKeepsWithinItsCallersRights(t *testing.T) {
	Test(t, answering, func(b *Bench) {
		secret, err := b.Auth.CreateToken(b.T.Context(), "ci", access.WorkspaceWrite, nil)
		b.Must(err)
		limited, _ := b.Auth.TokenHolder(b.T.Context(), secret)
		sandboxed := b.Caller
		sandboxed.Sandbox = &access.Sandbox{Mode: access.WorkspaceWrite, Writable: []string{b.Cwd}}
		for _, caller := range []access.Caller{limited, sandboxed} {
			request := readOnly(b, touchOnly, escalate("touch a"), escalateTo(access.WorkspaceWrite, "", "touch b"))
			request.Caller = caller
			wantDecisions(b, b.Complete(request), "touch a: rejected policy", "touch b: allowed-once policy")
			request.PermissionPreset = access.WorkspaceWrite
			b.Refused(request, fault.Forbidden, "allow, which lets commands leave")
		}

		request := readOnly(b, touchOnly, model.Sleep(time.Minute), escalateTo(access.WorkspaceWrite, "", "touch c"))
		request.Caller = limited
		record := b.Start(request)
		b.Must(b.Auth.RevokeToken(b.T.Context(), "ci"))
		wantDecisions(b, b.Ended(record, run.Completed), "touch c: rejected policy")

		request.Caller = access.Selfcheck()
		b.Refused(request, fault.Forbidden, "may not grant approvals")
	})
}

func TestAllowNeedsTheSettingThroughout(t *testing.T) {
	Test(t, answering, func(b *Bench) {
		b.Refused(readOnly(b, run.Policy{Allow: []string{"npm *"}}), fault.Invalid, "leading words")
		record := b.Start(readOnly(b, touchOnly, model.Sleep(time.Minute), escalate("touch a")))
		steer := withPolicy(b.Next(record), deny)
		steer.Steer = true
		b.Refused(steer, fault.Invalid, "a steer cannot set")
		b.Kill()
		b.Config.AnswerApprovals = false
		b.Open()
		wantDecisions(b, b.Ended(record, run.Completed), "touch a: rejected policy")
		b.Refused(readOnly(b, touchOnly), fault.Forbidden, "answerApprovals true")
	})
}

func TestDefaultBudgetsBoundARunThatSetsNone(t *testing.T) {
	Test(t, `{"defaultMaxTurnMs": 60000, "defaultMaxTokens": 1000}`, func(b *Bench) {
		Equal(b, b.Ended(b.Start(b.Task(model.Sleep(time.Hour))), run.Cancelled).StoppedBy, "maxTurnMs")
		costly := b.Task(model.Sleep(time.Hour), model.Usage(5000, 1, 0), model.Bash("sleep 60"))
		costly.Budget.MaxTurnMs = Patience.Milliseconds()
		Equal(b, b.Ended(b.Start(costly), run.Cancelled).StoppedBy, "maxTokens")
		costly.Budget.MaxTokens = 9000
		b.Complete(costly)
	})
}

func TestTheAnswersToolOutlastsTheSidecarAndEndsWithItsRun(t *testing.T) {
	Test(t, "", func(b *Bench) {
		handIn := func(answer any) model.Step { return model.Call("submit_answer", map[string]any{"answer": answer}) }
		request := b.Task(model.Sleep(time.Minute), handIn("7"), model.Call("submit_answer", struct{}{}), handIn(7))
		request.OutputSchema = json.RawMessage(`{"type":"integer"}`)
		record := b.Start(request)
		b.Restart()
		record = b.Ended(record, run.Completed)
		Equal(b, string(record.Outcome.Output), "7")
		b.Contains(fmt.Sprint(record.Outcome.Digest.FailedToolCalls), "want integer", "answer is missing")
		Equal(b, len(b.Harness.Turns(record.SessionID)), 1)
		Equal(b, len(b.Complete(b.Next(record, handIn(7))).Outcome.Digest.FailedToolCalls), 1)
	})
}

func TestTheSettingsDeadlineCountsTheTimeInWhichCallersCouldAnswer(t *testing.T) {
	Test(t, answering, func(b *Bench) {
		restartAfter := func(wait time.Duration, answering bool) {
			time.Sleep(wait)
			b.Kill()
			b.Config.AnswerUserRequests, b.Config.AnswerApprovals, b.Config.AnswerQuestions = answering, answering, answering
			b.Open()
		}
		record := b.Start(readOnly(b, run.Policy{}, escalate("touch a")))
		restartAfter(4*time.Minute, false)
		restartAfter(time.Hour, true)
		restartAfter(6*time.Minute, true)
		record = ended(b, record)
		wantDecisions(b, record, "touch a: rejected timeout")
		Equal(b, (record.Outcome.FinishedAt-record.StartedAt)/time.Minute.Milliseconds(), 74)
	})
}

func TestAPlanOfACancelledRunWasRejectedByNobody(t *testing.T) {
	Test(t, answering, func(b *Bench) {
		record := b.Start(readOnly(b, run.Policy{}, model.ExitPlanMode("# Plan")))
		settledOn(b, record)
		b.Must(b.Admission.Cancel(b.T.Context(), b.Caller, record.ID, admission.Key{}))
		time.Sleep(time.Minute)
		wantDecisions(b, b.Ended(record, run.Cancelled), "# Plan: cancelled")
	})
}

func TestAnApprovalShowsWhereItsCommandRuns(t *testing.T) {
	Test(t, answering, func(b *Bench) {
		for workdir, want := range map[string]string{b.Cwd: "touch a", "../my files": "cd '../my files'; touch a"} {
			record := b.Start(readOnly(b, run.Policy{}, escalateTo(access.FullAccess, workdir, "touch a")))
			Equal(b, settledOn(b, record).Command, want)
			b.Must(b.Admission.Cancel(b.T.Context(), b.Caller, record.ID, admission.Key{}))
		}
	})
}

func TestALostAnswerDecidedNothing(t *testing.T) {
	Test(t, answering, func(b *Bench) {
		record := b.Start(readOnly(b, run.Policy{}, escalate("touch a")))
		pending := settledOn(b, record)
		b.Harness.Once("Answer", fake.Fault{Lose: true})
		_, err := b.Approvals.Answer(b.T.Context(), b.Caller, pending.ID, approval.Deny, nil)
		Equal(b, err != nil, true)
		b.Must(b.Harness.Connect().Answer(b.T.Context(), cordis.Answer{Key: pending.Key, Verdict: cordis.VerdictAllow}))
		wantDecisions(b, ended(b, record), "touch a: allowed-once page")
	})
}

func TestAnApprovalWhoseCommandIsUnknownCanOnlyBeDenied(t *testing.T) {
	Test(t, answering, func(b *Bench) {
		record := b.Start(readOnly(b, run.Policy{}, escalate("touch a")))
		id := settledOn(b, record).ID
		b.Kill()
		mend := b.Harness.Intercept(func(call fake.Call) *fake.Fault {
			if call.Method != "Log" {
				return nil
			}
			return &fake.Fault{Refuse: &cordis.Error{Code: cordis.CodeUnavailable}}
		})
		b.Open()
		time.Sleep(time.Minute)
		_, err := b.Approvals.Answer(b.T.Context(), b.Caller, id, approval.Allow, nil)
		b.WantError(err, fault.Forbidden, "does not tell which call")
		_, err = b.Approvals.Answer(b.T.Context(), b.Caller, id, approval.Deny, nil)
		b.Must(err)
		mend()
		ended(b, record)
		Equal(b, b.Exists("a"), false)
	})
}

func TestDecisionsAreTheLastWhoeverAsked(t *testing.T) {
	Test(t, answering, func(b *Bench) {
		var steps []model.Step
		var want []string
		for i := range 20 {
			steps, want = append(steps, escalate(fmt.Sprint("rm ", i))), append(want, fmt.Sprintf("rm %d: rejected policy", i))
		}
		record := b.Complete(readOnly(b, touchOnly, append(steps, model.Sleep(time.Second), model.Subagent(escalate("touch a")))...))
		wantDecisions(b, record, append(want[1:], "touch a: allowed-once policy")...)
	})
}
