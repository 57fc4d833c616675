//go:build unix

package relay_test

import (
	"database/sql"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	_ "modernc.org/sqlite" // Registers the driver.

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestStandalone(t *testing.T) {
	t.Parallel()
	h := rig.Start(t, rig.Options{NoBundle: true, Patch: rig.VisionModel})
	stateFile := filepath.Join(h.UserHome, "dsh-relay", "state.json")
	store := filepath.Join(stateFile+".d", "runs.db")
	rig.WriteFile(t, stateFile, encode(t, rig.Object{"schemaVersion": 1, "services": []any{}, "runs": []any{oldRun("old", "session-gone", h.Cwd, "")}}))
	theirs := filesIn(t, filepath.Dir(stateFile))
	launch := func(t *testing.T) *stdioServer {
		return serve(t, h.Command(t, "standalone"), "DSH_RELAY_HOST_URL="+h.URL+"/", "DSH_RELAY_ANSWER_USER_REQUESTS=true")
	}
	one, two := launch(t), launch(t)
	userOf := func(t *testing.T, server *stdioServer) user {
		return user{Client: server.Client, h: h, name: "local-user", dir: register(t, h)}
	}

	wantContract(t, one.Client)
	rig.Expect(t, two.Call(t, "list_runs", nil), "runs.#.runId", []string{"old"})
	wantUntouched(t, theirs, filepath.Dir(stateFile))
	for name, test := range map[string]func(*testing.T, user){
		"start to reply": testStartToReply, "steer and cancel": testSteerAndCancel, "a chosen model": testModelChoice,
		"leases": testLease, "awkward cancels": testAwkwardCancels, "approvals and questions": testAttention,
		"doctor": func(t *testing.T, u user) { testDoctorAndCapabilities(t, u, store) },
	} {
		t.Run(name, func(t *testing.T) { test(t, userOf(t, one)) })
	}
	t.Run("earlier subagents are named as a limit", func(t *testing.T) {
		u := userOf(t, one)
		reply := func(run rig.JSON, steps ...model.Step) rig.Result {
			return u.complete(t, "reply_run", of(run, "task", model.Script(steps...)))
		}
		delegating := reply(u.complete(t, "start_run", u.task()), model.Subagent(model.Say("Helped.")))
		rig.Equal(t, strings.Contains(delegating.Get("warnings").Raw, "earlier subagents"), false)
		rig.Contains(t, reply(delegating, model.Say("Read.")).Get("warnings").Raw, "earlier subagents")
	})
	t.Run("images", func(t *testing.T) {
		u, picture := userOf(t, one), pngOf(t, 5, 5)
		rig.Contains(t, u.refuses(t, "LIMIT_EXCEEDED", "start_run", u.seeing(pngOf(t, 2001, 1))).Text, "maxImageDimension")
		wantImages(t, h, sessionOf(u.complete(t, "start_run", u.seeing(picture))), picture)
	})
	t.Run("two processes share keys and runs", func(t *testing.T) {
		u := userOf(t, one)
		other := u.through(two.Client)
		startAtOnce(t, with(u.task(), "idempotencyKey", "shared"), u, other)

		run, gate := u.hold(t)
		steer := of(run, "task", model.Script(model.Say("Steered.")), "idempotencyKey", "steer twice")
		first, second := u.Go(t, "steer_run", steer), other.Go(t, "steer_run", steer)
		rig.Expect(t, first.Wait(t), "messageId", second.Wait(t).Get("messageId").Str)
		other.Call(t, "steer_run", of(run, "task", model.Script(model.Say("Steered from afar."))))
		gate.Release()
		rig.Expect(t, other.ended(t, run), "assistantText", "So far.\n\nThe rest.\n\nSteered from afar.")
		wantPrompts(t, h, sessionOf(run), 3)

		run, _ = u.hold(t, "sessionId", sessionOf(run), "permissionPreset", writing)
		other.refuses(t, "PERMISSION_LEASE_CONFLICT", "start_run", with(u.task(), "sessionId", sessionOf(run)))
		other.Call(t, "cancel_run", of(run))
		rig.Expect(t, u.ended(t, run), "status", "cancelled", "cancelRequested", true)
		wantPermission(t, h, sessionOf(run), readOnly)
		testCancelWithSubagent(t, u, func(run rig.Result) { other.Call(t, "cancel_run", of(run)) })
	})
	t.Run("a dead process's run is taken over", func(t *testing.T) {
		doomed := launch(t)
		u := userOf(t, doomed)
		run, gate := u.hold(t, "sessionId", sessionOf(u.complete(t, "start_run", u.task())), "permissionPreset", writing)
		doomed.kill()
		gate.Release()
		rig.Expect(t, u.through(two.Client).ended(t, run), "status", "succeeded", "assistantText", "So far.\n\nThe rest.")
		wantPermission(t, h, sessionOf(run), readOnly)
	})
	t.Run("a prompt in doubt", func(t *testing.T) { testDoubt(t, h) })
	t.Run("doctor finds a store that takes no writes", func(t *testing.T) {
		database, err := sql.Open("sqlite", store+"?_txlock=immediate&_pragma=busy_timeout(60000)")
		rig.Must(t, err)
		defer database.Close()
		writer, err := database.BeginTx(t.Context(), nil)
		rig.Must(t, err)
		rig.Expect(t, one.Call(t, "doctor", nil), "ok", false, "problems.#", 1)
		rig.Must(t, writer.Rollback())
		rig.Expect(t, one.Call(t, "doctor", nil), "ok", true)
	})
	t.Run("it outlives a killed Harness", func(t *testing.T) {
		u := userOf(t, one)
		leased, _ := u.hold(t, "sessionId", sessionOf(u.complete(t, "start_run", u.task())), "permissionPreset", writing)
		accepted := u.start(t, u.task(h.Gate(t).Hold()))
		h.Kill(t)
		late := launch(t)
		doctor := late.Call(t, "doctor", nil)
		rig.Expect(t, doctor, "ok", false)
		rig.Contains(t, doctor.Get("problems.0").Str, h.URL)
		rig.Expect(t, u.refuses(t, "HOST_UNAVAILABLE", "start_run", u.task()), "retryable", true)
		rig.Expect(t, u.Call(t, "get_run", of(leased)), "status", "running")

		h.BootOnSamePort(t)
		rig.Await(t, "the lease to end unasked", func() bool { return permissionOf(t, h, sessionOf(leased)) == readOnly })
		u = u.through(late.Client)
		for _, run := range []rig.Result{leased, accepted} {
			cut := u.ended(t, run)
			rig.Contains(t, cut.Get("error").Str, "INTERRUPTED: ")
			if cut.Get("promptMessageId").Str == "" {
				t.Errorf("an accepted prompt was not on disk: %s", cut.Text)
			}
		}
		rig.Expect(t, u.complete(t, "reply_run", of(accepted, "task", "Go on.")), "status", "succeeded", "assistantText", model.Plain)
	})
	one.hangUp(t)
}

func TestStandaloneTakesOnlyLoopback(t *testing.T) {
	t.Parallel()
	h := rig.New(t, rig.Options{})
	for _, address := range []string{"http://harness.invalid:3080", "https://harness.invalid", "harness.invalid"} {
		cmd := h.Command(t, "standalone")
		cmd.Env = append(cmd.Env, "DSH_RELAY_HOST_URL="+address)
		if exit := rig.Finish(t, cmd); exit.Code == 0 || exit.Stdout != "" || !strings.Contains(exit.Stderr, "DSH_RELAY_HOST_URL") {
			t.Errorf("%s: %+v", address, exit)
		}
	}
	wantAbsent(t, filepath.Join(h.UserHome, "dsh-relay"))
}

func TestStandaloneBeforeAServerThatIsNotAHarness(t *testing.T) {
	t.Parallel()
	h := rig.New(t, rig.Options{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api/llm.models" {
			http.NotFound(w, r)
			return
		}
		<-t.Context().Done()
	}))
	t.Cleanup(server.Close)
	u := user{Client: serve(t, h.Command(t, "standalone"), "DSH_RELAY_HOST_URL="+server.URL).Client}
	rig.Contains(t, u.refuses(t, "HOST_UNAVAILABLE", "list_workspaces", nil).Text, "needs the bundle")
	u.Client = serve(t, h.Command(t, "standalone"), "DSH_RELAY_HOST_URL="+server.URL, "DSH_RELAY_RPC_TIMEOUT_MS=1000").Client
	rig.Expect(t, u.refuses(t, "HOST_TIMEOUT", "list_capabilities", nil), "retryable", true, "nextAction", "wait")
}
