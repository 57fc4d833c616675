package admission_test

import (
	"sync"
	"testing"
	"time"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/admission"
	"dsh-mcp/sidecar/internal/auth/access"
	et "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fake"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/store"
)

var key = admission.Key{Scope: "tester", Value: "once", Hash: "the request"}

func keyed(request *admission.Request) *admission.Request {
	request.Key = key
	return request
}

func TestCallsWithOneKeyShareOneRun(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		var calls sync.WaitGroup
		for range 5 {
			calls.Go(func() { b.Complete(keyed(b.Task())) })
		}
		calls.Wait()
		b.Restart()
		et.Equal(b, b.Start(keyed(b.Task())).ID, b.Admission.RunUnder(b.T.Context(), key))
		et.Equal(b, len(b.Harness.Turns("")), 1)

		other := keyed(b.Task())
		other.Key.Hash = "another request"
		b.Refused(other, fault.KeyConflict, "different request")
		other.Key.Scope = "another caller"
		b.Complete(other)
	})
}

func TestAPromptInDoubtRunsOnce(t *testing.T) {
	for name, lost := range map[string]fake.Fault{"call": {Lose: true}, "reply": {LoseReply: true}} {
		t.Run(name, func(t *testing.T) {
			et.Test(t, "", func(b *et.Bench) {
				first := b.Complete(b.Task())
				request := keyed(b.Next(first))
				request.Exclusive, request.PermissionPreset = true, access.ReadOnly
				b.Harness.Once("Prompt", lost)
				b.Start(request)
				// A retry must not run into what is left of the first try.
				b.Harness.Once("SetPermission", fake.Fault{Delay: time.Second})
				b.Complete(request)
				et.Equal(b, len(b.Harness.Turns("")), 2)
				et.Equal(b, b.Permission(first.SessionID), access.WorkspaceWrite)
			})
		})
	}
}

func TestARetryDoesNotQueueBehindItsOwnLostTry(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		request := keyed(b.Next(b.Complete(b.Task())))
		b.Harness.Once("Prompt", fake.Fault{Lose: true})
		lost := b.Start(request)
		// As when the sidecar dies after it has freed the key, and before it has stored the run's end.
		b.Must(b.Store.Write(b.T.Context(), func(tx *store.Tx) error { return tx.EditOperation(lost.OperationID, (*store.Operation).MakeVoid) }))
		b.Restart()
		b.Complete(request)
	})
}

func TestASteerWithAKeyIsSentOnce(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		ctx, gate := b.T.Context(), b.Harness.Gate()
		held := b.Start(b.Task(gate.Hold()))
		steer := func(key admission.Key) (admission.Steered, error) {
			return b.Admission.Steer(ctx, b.Caller, held.ID, key, b.Task(model.Say("steered")).Content)
		}
		b.Harness.Once("Prompt", fake.Fault{Lose: true})
		_, err := steer(key)
		b.WantError(err, fault.WrongState, "never got")
		b.Harness.Once("Prompt", fake.Fault{LoseReply: true})
		first, err := steer(key)
		b.Must(err)
		again, err := steer(key)
		b.Must(err)
		et.Equal(b, again.Replayed && !first.Replayed, true)
		operation, err := b.Admission.Operation(ctx, b.Caller, first.Operation.ID, true)
		b.Must(err)
		et.Equal(b, operation.Kind == store.Steer && operation.MessageID != "", true)

		gate.Release()
		b.Contains(b.Ended(held, run.Completed).Outcome.Text(), "steered")
		et.Equal(b, len(b.Harness.Turns("")[0].Prompts), 2)
		_, err = steer(admission.Key{})
		b.WantError(err, fault.WrongState, "is not running")
		_, err = b.Admission.Operation(ctx, b.Caller, "none", false)
		b.WantError(err, fault.NotFound, "no operation")
	})
}

func TestASteerChangesNoSettingOfTheWorkThatItJoins(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		first := b.Start(b.Task(model.Sleep(time.Minute)))
		for _, owner := range []string{"a run", "the page"} {
			if owner == "the page" {
				b.Ended(first, run.Completed)
				b.Harness.TypeOnPage(b.T, first.SessionID, model.Script(model.Sleep(time.Minute)))
			}
			steer := b.Next(first, model.Say("steered"))
			steer.Steer, steer.PermissionPreset = true, access.FullAccess
			b.Refused(steer, fault.WrongState, "permissionPreset it cannot change")
			steer.PermissionPreset, steer.Model = "", modelNamed(fake.OtherModel, "")
			b.Refused(steer, fault.WrongState, "model it cannot change")
			steer.Model = nil
			b.Contains(b.Complete(steer).Outcome.Text(), "steered")
		}
		et.Equal(b, len(b.Harness.Turns("")), 2)
	})
}

func TestAReadOnlySteerDoesNotJoinAWiderRunThatIsJustStarting(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		task := b.Task(model.Say("Hello."))
		task.PermissionPreset = access.ReadOnly
		first := b.Complete(task)
		b.Harness.Once("SetPermission", fake.Fault{Delay: time.Minute})
		wide := b.Next(first, model.Sleep(time.Hour))
		wide.PermissionPreset = access.FullAccess
		go func() { _, _ = b.Admission.Start(b.T.Context(), wide) }()
		time.Sleep(time.Second)
		steer := b.Next(first, model.Write("a.txt", "x"))
		steer.Steer, steer.PermissionPreset = true, access.ReadOnly
		b.Refused(steer, fault.WrongState, "permissionPreset it cannot change")
	})
}

func TestACancelWithAKeyStopsOnlyItsRun(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		first := b.Start(b.Task(model.Sleep(time.Hour)))
		b.Must(b.Admission.Cancel(b.T.Context(), b.Caller, first.ID, key))
		b.Ended(first, run.Cancelled)
		second := b.Start(b.Next(first, model.Sleep(time.Hour)))
		b.Must(b.Admission.Cancel(b.T.Context(), b.Caller, first.ID, key))
		b.Ended(second, run.Completed)
	})
}
