//go:build unix

package host

import (
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/cordis"
	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestCurrentLine(t *testing.T) {
	t.Parallel()
	for _, version := range []string{oldest, newest} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			s := startStandIn(t, version, probeBundle(t), nil)
			rig.Expect(t, s.ready(t), "activation.home", s.home, "activation.profile", "web")
			cold := s.start(t, model.Say("stored"))
			s.ended(t, cold)
			s.control(t, "evict", cold)
			s.notice(t, cold, `#(kind=="cold")`)
			// A new sidecar, to which the session has never been live.
			signal(t, s.ready(t), syscall.SIGKILL)
			s.awaitOutput(t, "SIGKILL")
			s.ready(t)

			t.Run("contract", func(t *testing.T) {
				contract(t, subject{remote: s.remote, line: "sessionController", model: s.model, cold: cold})
			})
			rig.Expect(t, s.control(t, "leases"), "@this", 0)
			rig.Expect(t, s.control(t, "cards"), "#", 0)
			for cookie, trusted := range map[string]bool{"as=owner": true, "as=viewer": false, "as=fault": false, "": false} {
				rig.Expect(t, s.job("state").With("Cookie", cookie).Post(t, "").Result, "trusted", trusted)
			}
		})
	}
}

func TestArchivingABusySession(t *testing.T) {
	t.Parallel()
	s := probedStandIn(t)
	id := s.start(t, model.Ask("Which?", "red", "blue"))
	s.notice(t, id, `#(kind=="asked")`)
	s.refused(t, cordis.CodeSessionActive, "Archive", id, false)
	s.call(t, "Archive", id, true)
	rig.Expect(t, s.ended(t, id), endReason, cordis.EndAborted)
	rig.Expect(t, s.call(t, "Archived"), "@this", []string{id})
}

func TestWaterfalls(t *testing.T) {
	t.Parallel()
	s := probedStandIn(t)
	asking := func(step model.Step) (id, key string) {
		id = s.start(t, step)
		return id, s.notice(t, id, `#(kind=="asked").request.key`).Str
	}
	escalate := model.Escalate("echo granted", "needs more")
	const decided, unattended = `#(Type=="approval/decided").Approval.outcome`, `#(request.unattended==true)`

	t.Run("the page is first, and a late answer grants nothing", func(t *testing.T) {
		id, key := asking(escalate)
		s.control(t, "answer", id, "rejected")
		s.refused(t, cordis.CodeNotPending, "Answer", cordis.Answer{Key: key, Verdict: cordis.VerdictAllow})
		rig.Expect(t, s.ended(t, id), decided, "rejected")
	})
	t.Run("what the page declines is ours to answer or pass", func(t *testing.T) {
		id, key := asking(escalate)
		s.control(t, "answer", id)
		s.notice(t, id, unattended)
		s.call(t, "Answer", cordis.Answer{Key: key, Verdict: cordis.VerdictAllow})
		rig.Expect(t, s.ended(t, id), decided, "allowed-once")

		id, key = asking(model.Ask("Which?", "red"))
		s.control(t, "answer", id)
		s.notice(t, id, unattended)
		s.call(t, "Answer", cordis.Answer{Key: key, Verdict: cordis.VerdictPass})
		rig.Expect(t, s.ended(t, id), `#(Type=="tool/result").Result.Code`, "NO_PROVIDER")
	})
	t.Run("a request outlasts a crash and a reload", func(t *testing.T) {
		id, _ := asking(escalate)
		signal(t, s.ready(t), syscall.SIGKILL)
		s.awaitOutput(t, "SIGKILL")
		s.ready(t)
		testReload(t, s.remote, id, func() { s.control(t, "reload", rig.Object{}) })
		rig.Expect(t, s.control(t, "cards"), "#", 0)
	})
	t.Run("a request with no watcher for good is passed", func(t *testing.T) {
		gate := subject{model: s.model}.gate(t)
		id := s.start(t, escalate, gate.Hold())
		s.notice(t, id, `#(kind=="asked")`)
		s.control(t, "answer", id)
		s.notice(t, id, unattended)
		s.control(t, "hurry")
		s.control(t, "reload", rig.Object{"fail": "for good"})
		gate.Await(t)
		s.control(t, "reload", rig.Object{})
		s.ready(t)
		rig.Expect(t, s.call(t, "Log", cordis.LogQuery{SessionID: id}), "events."+decided, "unavailable")
	})
}

func TestMissingServices(t *testing.T) {
	t.Parallel()
	s := probedStandIn(t)
	id := s.create(t)
	for _, name := range []string{"commands", "connection", "sessionController"} {
		s.control(t, "unmount", name)
	}
	rig.Expect(t, s.job("state").With("Cookie", "as=owner").Post(t, "").Result, "trusted", false)
	s.control(t, "reload", rig.Object{})
	s.ready(t)
	rig.Expect(t, s.call(t, "Describe"), "line", "", "missing", []string{"sessionController", "apiProxy", "commands"})
	if message := s.refused(t, cordis.CodeUnavailable, "Sessions"); !strings.Contains(message, "sessionController") {
		t.Errorf("the refusal does not name the service: %s", message)
	}

	s.control(t, "mount", "sessionController")
	s.notice(t, id, `#(kind=="reset")#|1`)
	rig.Expect(t, s.row(t, id), "live", true)
	if message := s.refused(t, cordis.CodeUnavailable, "Commands", id); !strings.Contains(message, "commands") {
		t.Errorf("the refusal does not name the service: %s", message)
	}
}

func TestProductOnCurrentLine(t *testing.T) {
	t.Parallel()
	s := startStandIn(t, newest, rig.Bundle(t), rig.Object{"answerUserRequests": true})
	file := filepath.Join(s.home, "mcp", "dsh-mcp-endpoint.json")
	rig.Await(t, "the endpoint file", func() bool { return exists(file) })
	endpoint := gjson.Parse(rig.ReadFile(t, file))
	client := rig.NewClient(endpoint.Get("url").Str, endpoint.Get("token").Str)

	result := client.Call(t, "dsh_run_prompt", rig.Object{"cwd": rig.TempDir(t), "prompt": model.Script(
		model.Subagent(model.Escalate("echo granted", "needs more"), model.EchoResult()), model.EchoResult(),
		model.Ask("Which?", "red", "blue"), model.EchoResult())})
	session := rig.Object{"sessionId": result.Get("sessionId").Str}
	rig.Expect(t, result.Result, "status", "needsInput")
	answer := func(result rig.Result, with rig.Object) rig.Result {
		with["requestId"] = result.Get("pending.approvals.0.requestId").Str + result.Get("pending.questions.0.requestId").Str
		client.Call(t, "dsh_answer_request", with)
		return client.Call(t, "dsh_wait_session", session)
	}
	result = answer(result, rig.Object{"decision": "allow"})
	rig.Expect(t, result.Result, "status", "needsInput")
	result = answer(result, rig.Object{"answers": []rig.Object{{"id": "q1", "selected": []string{"blue"}}}})
	if text := result.Get("text").Str; !strings.Contains(text, "blue") {
		t.Errorf("the turn ended with %s", result.Raw)
	}
	if transcript := client.Call(t, "dsh_read_session", session).Raw; !strings.Contains(transcript, "granted") {
		t.Errorf("the subagent's command did not run: %s", transcript)
	}
	rig.Expect(t, s.control(t, "cards"), "#", 0)

	for cookie, want := range map[string]int{"as=owner": http.StatusOK, "as=viewer": http.StatusUnauthorized} {
		if got := client.WithToken("").With("Cookie", cookie).RPC(t, "tools/list", nil).Status; got != want {
			t.Errorf("with no token and the cookie %s: HTTP %d, want %d", cookie, got, want)
		}
	}
}
