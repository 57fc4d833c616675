package mcp

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestDelegatesATask(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t)).as("Field Agent@2.1")
	result := c.run(model.Script(model.Say("  Looking.\n"), model.Bash("echo made > made.txt"), model.Say("PELICAN-7")))
	rig.Expect(t, result, "status", "completed", "text", "Looking.\n\nPELICAN-7", "turnEndReason", "completed", "permissionPreset", nil,
		"owner.id", "field-agent", "owner.name", "Field Agent", "owner.version", "2.1", "owner.adopted", nil)
	for field, form := range map[string]string{
		"sessionId": `^session-[0-9a-f-]{36}$`, "requestId": `^mcp-[0-9a-f-]{36}$`, "owner.since": `^\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z$`,
	} {
		if !regexp.MustCompile(form).MatchString(result.Get(field).Str) {
			t.Errorf("%s = %s", field, result.Get(field).Raw)
		}
	}
	var asText any
	rig.Must(t, json.Unmarshal([]byte(result.Text), &asText))
	if !reflect.DeepEqual(asText, result.Value()) {
		t.Errorf("the text %s differs from the structured content %s", result.Text, result.Raw)
	}
	rig.Contains(t, rig.ReadFile(t, filepath.Join(c.cwd, "made.txt")), "made")

	next := c.proceed(result.Get("sessionId").Str, say("second"))
	rig.Expect(t, next, "status", "completed", "text", "second", "sessionId", result.Get("sessionId").Str)
}

func TestEachPromptGetsItsOwnAnswer(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	page := c.h.Page(t)
	id, gate := c.held(model.Say("first"))
	page.Prompt(t, id, say("the page's"))
	early := c.send(id, say("early"))
	page.Prompt(t, id, say("the page's again"))
	late := c.send(id, say("late"))
	gate.Release()
	rig.Expect(t, c.wait(id, late), "status", "completed", "text", "late")
	rig.Expect(t, c.wait(id, early), "status", "completed", "text", "early")
}

func TestSteering(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	t.Run("joins the running turn, ahead of the queue", func(t *testing.T) {
		id, gate := c.held(model.Say("before"))
		queued := c.send(id, say("queued"))
		steered := c.send(id, say("steered"), object{"mode": " Steer "})
		gate.Release()
		rig.Expect(t, c.wait(id, steered), "status", "completed", "text", "before\n\nsteered")
		rig.Expect(t, c.wait(id, queued), "status", "completed", "text", "queued")
	})
	t.Run("from the page does not take a queued prompt's place", func(t *testing.T) {
		id, gate := c.held(model.Say("before"))
		queued := c.send(id, say("queued"))
		c.h.Page(t).Steer(t, id, say("the page's"))
		gate.Release()
		rig.Expect(t, c.wait(id, queued), "status", "completed", "text", "queued")
	})
	t.Run("an idle session starts a turn", func(t *testing.T) {
		rig.Expect(t, c.proceed(c.session(), say("own turn"), object{"mode": "steer"}), "status", "completed", "text", "own turn")
	})
}

func TestATurnThatEndsBeforeAnyoneWaits(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	started := c.run(say("quick"), object{"wait": false})
	rig.Expect(t, started, "status", "started", "text", "")
	id, run := started.Get("sessionId").Str, object{"runId": started.Get("runId").Str}
	c.h.Page(t).AwaitTurn(t, id, 1)
	rig.Expect(t, c.wait(id, run), "status", "completed", "text", "quick")
	rig.Expect(t, c.wait(id, object{"limit": 1}), "status", "idle", "running", false, "text", "quick", "turnEndReason", "completed",
		"mine", true, "totalMessages", 2, "messages.#.text", []string{"quick"})
	c.proceed(id, say("later"))
	rig.Expect(t, c.wait(id, run), "text", "quick")
	c.refused("dsh_wait_session", merged(of(c.session()), run), "belongs to session", id)
	rig.Expect(t, c.wait("session-none"), "status", "idle", "listed", false, "text", "")
}

func TestWaitsForThePagesTurn(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	page, gate := c.h.Page(t), c.h.Gate(t)
	id := page.NewSession(t, c.cwd)
	rig.Expect(t, c.wait(id), "status", "idle", "text", "", "owner", nil, "mine", nil)
	page.Prompt(t, id, model.Script(model.Say("early"), model.Bash("true"), gate.Hold(), model.Say("late")))
	gate.Await(t)
	rig.Expect(t, c.wait(id, object{"timeoutMs": 1}), "status", "timedOut", "running", true, "text", "early")
	gate.Release()
	rig.Expect(t, c.finish(id), "text", "early\n\nlate")
}

func TestOnlyANormalEndIsCompleted(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	for _, status := range []int{400, 500} {
		failed := c.run(model.Script(model.Fail(status, "the model is unwell")))
		rig.Expect(t, failed, "status", "error", "turnEndReason", "error")
		rig.Contains(t, failed.Get("error").Str, "the model is unwell")
		rig.Expect(t, c.wait(failed.Get("sessionId").Str), "status", "idle", "turnEndReason", "error")
	}
	rig.Expect(t, c.run(model.Script(model.Say("half"), model.MaxTokens())), "status", "error", "turnEndReason", "max-tokens", "text", "half")

	for name, cancel := range map[string]func(id string){
		"over MCP": func(id string) {
			reply := c.call("dsh_cancel_session", of(id))
			if want := `{"sessionId":"` + id + `","status":"cancel-requested"}`; reply.Text != want || reply.Exists() {
				t.Errorf("got %s and %s, want the text %s alone", reply.Text, reply.Raw, want)
			}
		},
		"on the page": func(id string) { c.h.Page(t).Cancel(t, id) },
	} {
		gate := c.h.Gate(t)
		call := c.Go(t, "dsh_run_prompt", object{"prompt": model.Prompt(name, gate.Hold()), "cwd": c.cwd})
		id := gate.Await(t)
		cancel(id)
		rig.Expect(t, call.Wait(t), "status", "cancelled", "turnEndReason", "aborted")
		rig.Expect(t, c.proceed(id, say("again")), "status", "completed", "text", "again")
	}
	c.refused("dsh_cancel_session", of("session-none"), "was not found")
}

// rc.8 logs no end for a turn that is cancelled before the model has sent its headers.
func TestACancelBeforeTheModelAnswers(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	for _, cancel := range []func(id string){
		func(id string) { c.call("dsh_cancel_session", of(id)) },
		func(id string) { c.h.Page(t).Cancel(t, id) },
	} {
		gate := c.h.Gate(t)
		call := c.Go(t, "dsh_run_prompt", object{"prompt": model.Script(gate.Hold(), model.Fail(400, "too late")), "cwd": c.cwd})
		id := gate.Await(t)
		cancel(id)
		rig.Expect(t, call.Wait(t), "status", "cancelled")
		rig.Expect(t, c.wait(id), "status", "idle")
		rig.Expect(t, c.proceed(id, say("again")), "status", "completed", "text", "again")
	}
}

func TestATimeoutOrDisconnectEndsOnlyTheWait(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	gate := c.h.Gate(t)
	first := c.run(model.Script(gate.Hold(), model.Say("worth the wait")), object{"timeoutMs": "1000"})
	rig.Expect(t, first, "status", "timedOut", "running", true)
	id := gate.Await(t)
	rig.Expect(t, c.proceed(id, say("queued"), object{"timeoutMs": 1000}), "status", "timedOut", "running", true, "text", "")

	other := c.h.Gate(t)
	dropped := c.Go(t, "dsh_run_prompt", object{"prompt": model.Script(other.Hold(), model.Say("not lost")), "cwd": c.cwd})
	otherID := other.Await(t)
	dropped.Disconnect()
	<-dropped.Done()
	rig.Expect(t, c.wait(otherID, object{"timeoutMs": 1000}), "status", "timedOut")

	gate.Release()
	other.Release()
	rig.Expect(t, c.wait(id, object{"runId": first.Get("runId").Str}), "status", "completed", "text", "worth the wait")
	rig.Expect(t, c.finish(otherID), "text", "not lost")
}

func TestAParkedPromptIsReported(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	t.Run("behind a cancelled turn", func(t *testing.T) {
		id, _ := c.held()
		parked := c.send(id, say("never"))
		c.h.Page(t).Cancel(t, id)
		result := c.wait(id, parked)
		rig.Expect(t, result, "status", "cancelled", "parked", true, "text", "")
		rig.Contains(t, result.Get("note").Str, "parked", "send it again")
		rig.Expect(t, c.proceed(id, say("next")), "text", "next")
		rig.Lacks(t, c.call("dsh_read_session", of(id)).Raw, `"never"`)
	})
	t.Run("behind a failed turn", func(t *testing.T) {
		id, gate := c.held(model.Fail(400, "broken"))
		parked := c.send(id, say("never"))
		gate.Release()
		result := c.wait(id, parked)
		rig.Expect(t, result, "status", "error", "parked", true, "text", "")
		rig.Contains(t, result.Get("error").Str, "parked", "broken")
	})
	t.Run("the page's own is left, and does not take ours' place", func(t *testing.T) {
		id, _ := c.held()
		page := c.h.Page(t)
		page.Prompt(t, id, say("the page's"))
		page.Cancel(t, id)
		rig.Await(t, "an idle session", func() bool { return c.wait(id).Get("status").Str == "idle" })
		rig.Await(t, "the parked prompt", func() bool { return c.wait(id).Get("parked").Bool() })
		rig.Expect(t, c.proceed(id, say("ours")), "status", "completed", "text", "ours")
		if turn := page.AwaitTurn(t, id, 2); turn.Text != "the page's" {
			t.Errorf("the second turn said %q", turn.Text)
		}
	})
}

func TestBadArgumentsCreateNothing(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	file, missing := filepath.Join(c.cwd, "file"), filepath.Join(c.cwd, "missing")
	rig.WriteFile(t, file, "")
	for _, bad := range []struct {
		arguments object
		parts     []string
	}{
		{object{"prompt": " \n"}, []string{"prompt"}},
		{object{"cwd": missing}, []string{"cwd", missing}},
		{object{"cwd": file}, []string{"directory"}},
		{object{"cwd": "relative/dir"}, []string{"absolute"}},
		{object{"model": "deepseek-official/nope"}, []string{"nope", flash, pro}},
		{object{"model": "deepseek-v4-pro"}, []string{pro}},
		{object{"model": "/x"}, []string{flash}},
		{object{"model": pro, "reasoningEffort": "heroic"}, []string{"heroic", "high"}},
		{object{"agentPreset": "nope"}, []string{"nope", "standard", "minimal"}},
		{object{"permissionPreset": "readonly"}, []string{"read-only", "workspace-write", "danger-full-access"}},
		{object{"permissionPreset": 1}, []string{"permission"}},
		{object{"permision_preset": "read-only"}, []string{"permissionPreset"}},
	} {
		c.refused("dsh_run_prompt", merged(object{"prompt": "hi", "cwd": c.cwd}, bad.arguments), bad.parts...)
	}
	rig.Lacks(t, c.h.Page(t).Call(t, "session.list", object{}).Raw, c.cwd)
	if _, err := os.Stat(missing); !os.IsNotExist(err) {
		t.Errorf("the missing directory: %v", err)
	}
	c.refused("dsh_continue_session", object{"sessionId": "session-none", "prompt": "hi"}, "session-none", "was not found")
}

func TestForgivesArgumentsAsClientsSendThem(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	result := c.run(say("fine"), object{
		"cwd": " " + c.cwd + "/ ", "model": nil, "agentPreset": "", "images": []any{}, "timeoutMs": "90000.5", "reasoningEffort": "high",
		"permissionPreset": " Read-Only", "wait_for_previous": true, "outputSchema": object{},
	})
	rig.Expect(t, result, "status", "completed", "text", "fine", "permissionPreset", "read-only")
	rig.Contains(t, result.Get("note").Str, "reasoningEffort was ignored")
	rig.Contains(t, c.Refused(t, "dsh_run_prompt", object{"prompt": say("fine"), "cwd": c.cwd, "readOnly": true}), `permissionPreset: "read-only"`)
	rig.Expect(t, c.call("dsh_read_session", of(result.Get("sessionId").Str), object{"seq": 0, "offset": 0}),
		"cwd", c.cwd, "permissionPreset", "read-only", "returned", 2)
}

func TestChoosingAModelLeavesTheDefault(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	page := c.h.Page(t)
	before := page.Call(t, "host.describe", object{})
	id := c.run("hi", object{"model": strings.ToUpper(pro), "reasoningEffort": "off"}).Get("sessionId").Str
	c.proceed(id, "again")
	c.proceed(id, "and with another", object{"model": flash, "reasoningEffort": "max"})
	c.proceed(id, "and back", object{"model": pro, "reasoningEffort": "off"})
	var used []string
	for _, request := range append(c.h.Model.Requests(id), c.h.Model.Requests(c.session())...) {
		used = append(used, request.Model+" "+request.Effort)
	}
	want := []string{"deepseek-v4-pro off", "deepseek-v4-pro off", "deepseek-v4-flash max", "deepseek-v4-pro off", "deepseek-v4-flash high"}
	if !reflect.DeepEqual(used, want) {
		t.Errorf("the model was asked as %q, want %q", used, want)
	}
	rig.Expect(t, page.Call(t, "host.describe", object{}), "model", "deepseek-v4-flash", "provider", before.Get("provider").Str)
}

func TestFilesASessionUnderItsWorkspace(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	page := c.h.Page(t)
	page.Call(t, "workspace.create", object{"path": c.cwd})
	link := filepath.Join(rig.TempDir(t), "link")
	rig.Must(t, os.Symlink(c.cwd, link))
	direct, linked := c.session(), c.run("hi", object{"cwd": link}).Get("sessionId").Str
	rig.Contains(t, page.Call(t, "workspace.list", object{}).Get(`items.#(path=="`+c.cwd+`").sessionIds`).Raw, direct, linked)
	c.refused("dsh_run_prompt", object{"prompt": "hi", "cwd": "/no/such/place"}, c.cwd)
}

func TestALongAnswerKeepsItsEnd(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	whole := strings.Repeat("鲸🐋-", 9000) + "THE END"
	result := c.run(model.Script(model.Repeat(9000, "鲸🐋-"), model.Say("THE END")))
	rig.Expect(t, result, "truncated", true, "chars", 4*9000+7)
	if text := result.Get("text").Str; !strings.HasSuffix(whole, text) || len(text) < 22_000 || len(result.Text) > 24_000 {
		t.Errorf("text has %d bytes, or is not the answer's end", len(text))
	}
	id := result.Get("sessionId").Str
	rig.Expect(t, c.wait(id, object{"maxChars": 0}), "text", whole, "truncated", nil)
	rig.Expect(t, c.wait(id, object{"maxChars": 7}), "text", "THE END", "truncated", true)

	place, joined := object{"seq": c.call("dsh_read_session", of(id)).Get("messages.1.seq").Int()}, ""
	for more := true; more; {
		part := c.call("dsh_read_session", of(id), place)
		joined, place["offset"], more = joined+part.Get("messages.0.text").Str, part.Get("nextOffset").Int(), part.Get("nextOffset").Exists()
	}
	if joined != whole {
		t.Errorf("the parts join to %d bytes, want %d", len(joined), len(whole))
	}
}

// This takes the 45 s that it is about.
func TestAClientThatDropsLongCallsKeepsItsSession(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	gate := c.h.Gate(t)
	task := object{"prompt": model.Script(gate.Hold(), model.Say("in the end")), "cwd": c.cwd}
	patient := c.Named("claude-code").Go(t, "dsh_run_prompt", task)
	decided := c.Named("claude-ai").Go(t, "dsh_run_prompt", merged(task, object{"timeoutMs": 600_000}))
	gate.AwaitCount(t, 2)
	short := c.Named("claude-ai").Call(t, "dsh_run_prompt", task)
	rig.Expect(t, short, "status", "timedOut", "running", true)
	gate.Release()
	rig.Expect(t, patient.Wait(t), "status", "completed")
	rig.Expect(t, decided.Wait(t), "status", "completed")
	rig.Expect(t, c.finish(short.Get("sessionId").Str), "text", "in the end")
}
