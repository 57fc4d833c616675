//go:build unix

package host

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/cordis"
	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// scripted is a model, behind a server or not.
type scripted interface {
	Gate(name string) *model.Gate
	Requests(sessionID string) []model.Request
}

// subject is one adapter in front of one Harness.
type subject struct {
	remote
	line  string
	model scripted
	// cold is a session that finished one turn, saying "stored", and is no longer in memory.
	cold string
}

// contract is what every adapter must do alike.
func contract(t *testing.T, s subject) {
	t.Helper()
	// Side by side they would make each other's sessions look changed, so this one goes first.
	t.Run("a cold session", func(t *testing.T) { testCold(t, s) })
	for name, test := range map[string]func(*testing.T, subject){
		"description and catalogs": testCatalogs,
		"a turn":                   testTurn,
		"trimming":                 testTrimming,
		"a log of many pages":      testLongLog,
		"queue, withdraw, cancel":  testQueue,
		"a late cancel":            testLateCancel,
		"a failed turn":            testFailure,
		"an approval":              testApproval,
		"a question":               testQuestion,
		"a subagent":               testSubagent,
		"a fork":                   testFork,
		"models":                   testModels,
		"permissions and commands": testPermissions,
		"workspaces and archive":   testWorkspaces,
		"an unknown session":       testUnknown,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

func (r remote) create(t *testing.T) string {
	t.Helper()
	return r.call(t, "Create", cordis.NewSession{Cwd: rig.TempDir(t)}).Get("id").Str
}

func promptOf(sessionID, text string) cordis.Prompt {
	return cordis.Prompt{SessionID: sessionID, RequestID: rand.Text(), Content: []cordis.Part{{Type: cordis.PartText, Text: text}}}
}

// start prompts a new session with a script.
func (r remote) start(t *testing.T, steps ...model.Step) string {
	t.Helper()
	id := r.create(t)
	r.call(t, "Prompt", promptOf(id, model.Script(steps...)))
	return id
}

// ended waits for the end of a session's first turn, and returns its log's events.
func (r remote) ended(t *testing.T, sessionID string) gjson.Result {
	t.Helper()
	r.notice(t, sessionID, `#(event.Type=="turn/end")`)
	return r.call(t, "Log", cordis.LogQuery{SessionID: sessionID}).Get("events")
}

func (r remote) row(t *testing.T, sessionID string) gjson.Result {
	t.Helper()
	return r.call(t, "Sessions").Get(`#(id=="` + sessionID + `")`)
}

func (s subject) gate(t *testing.T) rig.Gate {
	gate := s.model.Gate(rand.Text())
	t.Cleanup(gate.Release)
	return rig.Gate{Gate: gate}
}

const (
	answers   = `#(Type=="assistant/message")#.Message.Text`
	endReason = `#(Type=="turn/end").End.reason`
	toolCall  = `#(Type=="tool/call").Call`
	toolText  = `#(Type=="tool/result").Result.Text`
)

func testCatalogs(t *testing.T, s subject) {
	description := s.call(t, "Describe")
	rig.Expect(t, description, "line", s.line, "missing", nil)
	if !filepath.IsAbs(description.Get("cwd").Str) {
		t.Errorf("no working directory in %s", description.Raw)
	}
	rig.Expect(t, s.call(t, "AgentPresets"), "presets.#(isDefault==true).id", "standard", `presets.#(id=="minimal").id`, "minimal")
	s.refused(t, cordis.CodeAgentPresetNotFound, "Create", cordis.NewSession{Cwd: rig.TempDir(t), AgentPreset: "absent"})
	rig.Expect(t, s.call(t, "PermissionPresets"), "default", "workspace-write", `presets.#(value=="read-only").sandbox`, "read-only")
	if s.line == "web" {
		s.refused(t, cordis.CodeUnavailable, "Tools")
		return
	}
	rig.Expect(t, description, "images.maxImagesPerMessage", 20)
	rig.Expect(t, s.call(t, "Tools"), `#(name=="bash").name`, "bash")
}

func testTurn(t *testing.T, s subject) {
	cwd := rig.TempDir(t)
	header := s.call(t, "Create", cordis.NewSession{Cwd: cwd})
	id := header.Get("id").Str
	rig.Expect(t, header, "cwd", cwd, "agentPreset", "standard")
	if header.Get("createdAt").Int() == 0 {
		t.Errorf("no creation time in %s", header.Raw)
	}
	rig.Expect(t, s.notice(t, id, `#(kind=="live")`), "header.cwd", cwd)
	rig.Expect(t, s.row(t, id), "blank", true, "live", true, "cwd", cwd)

	prompt := promptOf(id, model.Prompt("héllo 世界", model.Stream(300, "ab"), model.Usage(7, 5, 3)))
	s.call(t, "Prompt", prompt)
	if s.line != "web" {
		// The notices that precede a reply have been delivered by the time that it returns.
		rig.Expect(t, s.get(t, "notices="+id).Result, `#(event.Type=="agent/inbox/spliced").event.Splice.Inserted.0.RequestID`, prompt.RequestID)
	}
	events := s.ended(t, id)
	rig.Expect(t, events,
		`#(Type=="agent/inbox/spliced").Splice.Inserted.0.RequestID`, prompt.RequestID,
		`#(Splice.Removed==1).Splice.Withdrawn`, false,
		`#(Message.Source=="user").Message.Text`, prompt.Content[0].Text,
		answers, []string{strings.Repeat("ab", 300)},
		`#(Type=="assistant/message").Message.Usage`, cordis.Usage{Input: 7, Output: 5, CacheRead: 3},
		`#(Type=="assistant/message").Message.Model`, "deepseek-v4-flash",
		`#(Type=="permission/preset").Value`, "workspace-write",
		endReason, cordis.EndCompleted, `#(Type=="turn/end").Turn`, 1, `#(Type=="")`, nil)

	s.notice(t, id, `#(kind=="status")#|1`)
	notices := s.get(t, "notices="+id)
	rig.Expect(t, notices.Result, `#(kind=="status").running`, true, `#(kind=="status")#|1.running`, nil)
	if signs := notices.Get(`#(event.Type=="assistant/streaming")#|#`).Int(); signs == 0 || signs > 100 {
		t.Errorf("%d signs of streaming for 300 chunks", signs)
	}
	end := events.Get(`#(Type=="turn/end").Seq`).Int()
	for _, event := range events.Array() {
		if seq := event.Get("Seq"); event.Get("Type").Str != cordis.EventPermission && seq.Int() <= end {
			rig.Expect(t, notices.Result, "#(event.Seq=="+seq.Raw+").event", json.RawMessage(event.Raw))
		}
	}
	tail := s.call(t, "Log", cordis.LogQuery{SessionID: id, FromSeq: end})
	rig.Expect(t, tail, "events.0.Type", cordis.EventTurnEnd, "live", true, "running", nil, "header.cwd", cwd)
	if tail.Get("nextSeq").Int() <= end {
		t.Errorf("nextSeq is not past the end at %d: %s", end, tail.Raw)
	}
	rig.Expect(t, s.call(t, "Log", cordis.LogQuery{SessionID: id, FromSeq: 1 << 30}), "events.0", nil)
}

func testTrimming(t *testing.T, s subject) {
	command := "echo first; seq 3000; echo last # " + strings.Repeat("x", 6000)
	id := s.start(t, model.Bash(command), model.Write("a.txt", "old text\n"), model.Edit("a.txt", "old", "new"))
	events := s.ended(t, id)
	rig.Expect(t, events, toolCall+".Arguments.command", command, `#(Call.Name=="write").Call.Arguments`, rig.Object{"file_path": "a.txt"},
		`#(Call.Name=="edit").Call.Arguments`, rig.Object{"file_path": "a.txt"}, `#(Type=="tool/result")#|2.Result.Diffs`, nil,
		`#(Type=="tool/result").Result.CallID`, events.Get(toolCall+".ID").Str,
		`#(Type=="user/message")#|#(Message.Source!="user")#|#(Message.Text!="")`, nil)
	if text := events.Get(toolText).Str; len(text) > 5000 || !strings.HasPrefix(text, "first\n") || !strings.Contains(text, "3000\nlast") {
		t.Errorf("a long result became %d bytes: %s", len(text), text)
	}
	rig.Expect(t, s.call(t, "Log", cordis.LogQuery{SessionID: id, FileContents: true}).Get("events"),
		`#(Call.Name=="write").Call.Arguments.content`, "old text\n", `#(Type=="tool/result")#|2.Result.Diffs.0.newText`, "new text")
}

func testLongLog(t *testing.T, s subject) {
	id := s.start(t, model.Repeat(300_000, "ab"), model.Bash("true"), model.Say("end"))
	rig.Expect(t, s.ended(t, id), answers, []string{strings.Repeat("ab", 300_000), "end"}, endReason, cordis.EndCompleted)
}

func testQueue(t *testing.T, s subject) {
	gate := s.gate(t)
	// A model that is going to fail has sent no headers yet, which is the hard time to cancel.
	steps := []model.Step{gate.Hold(), model.Fail(400, "never sent")}
	if s.line == "web" {
		steps = []model.Step{model.Say("begun"), gate.Hold()}
	}
	id := s.start(t, steps...)
	gate.Await(t)
	if s.line == "web" {
		s.notice(t, id, `#(event.Type=="assistant/streaming")`)
	}
	rig.Expect(t, s.call(t, "Log", cordis.LogQuery{SessionID: id}), "running", true)
	steer := promptOf(id, "never runs")
	steer.Steer = true
	s.call(t, "Prompt", steer)
	queued := s.notice(t, id, `#(event.Splice.Inserted.0.RequestID=="`+steer.RequestID+`").event.Splice`)
	rig.Expect(t, queued, "NextStep", true)
	for range 2 {
		s.call(t, "Withdraw", id, queued.Get("Inserted.0.MessageID").Str)
	}
	s.call(t, "Stop", cordis.Stop{SessionID: id, LastTurn: 1})
	rig.Expect(t, s.ended(t, id), `#(Splice.Withdrawn==true).Splice.Removed`, 1,
		`#(Type=="turn/end").End`, cordis.TurnEnd{Reason: cordis.EndAborted, AbortedBy: "user"})
	s.call(t, "Stop", cordis.Stop{SessionID: id, LastTurn: 1})
}

func testLateCancel(t *testing.T, s subject) {
	if s.line == "web" {
		return // its API loses the end of a turn that is cancelled this early
	}
	spared, stopped := s.gate(t), s.gate(t)
	id := s.start(t, model.Say("first"))
	s.ended(t, id)
	s.call(t, "Prompt", promptOf(id, model.Script(spared.Hold(), model.Say("second"))))
	spared.Await(t)
	s.call(t, "Stop", cordis.Stop{SessionID: id, LastTurn: 1})
	spared.Release()
	const end = `#(event.Type=="turn/end")#|%d.event.End.reason`
	rig.Expect(t, s.notice(t, id, fmt.Sprintf(end, 1)), "@this", cordis.EndCompleted)
	s.call(t, "Prompt", promptOf(id, model.Script(stopped.Hold())))
	stopped.Await(t)
	s.call(t, "Stop", cordis.Stop{SessionID: id, LastTurn: 3})
	rig.Expect(t, s.notice(t, id, fmt.Sprintf(end, 2)), "@this", cordis.EndAborted)
}

func testFailure(t *testing.T, s subject) {
	end := s.ended(t, s.start(t, model.Fail(400, "no such luck"))).Get(`#(Type=="turn/end").End`)
	rig.Expect(t, end, "reason", cordis.EndError, "code", "INVALID_REQUEST", "message", "no such luck")
}

func testApproval(t *testing.T, s subject) {
	for verdict, outcome := range map[cordis.Verdict]string{cordis.VerdictAllow: "allowed-once", cordis.VerdictRefuse: "rejected", "": "cancelled"} {
		id := s.start(t, model.Stream(300, "a"), model.Escalate("echo granted", "needs more"))
		request := s.notice(t, id, `#(kind=="asked").request`)
		key := request.Get("key").Str
		s.refused(t, "bad-response", "Answer", cordis.Answer{Key: key, Verdict: cordis.VerdictReply})
		if verdict == "" {
			s.call(t, "Stop", cordis.Stop{SessionID: id, LastTurn: 1})
		} else {
			s.call(t, "Answer", cordis.Answer{Key: key, Verdict: verdict})
		}
		rig.Expect(t, s.notice(t, id, `#(kind=="settled")`), "key", key, "outcome", outcome)
		s.refused(t, cordis.CodeNotPending, "Answer", cordis.Answer{Key: key, Verdict: cordis.VerdictAllow})

		events := s.ended(t, id)
		rig.Expect(t, request, "toolName", "bash", "callId", events.Get(toolCall+".ID").Str, "approvalId", events.Get(`#(Type=="approval/asked").Approval.id`).Str)
		rig.Expect(t, events, `#(Type=="approval/decided").Approval.outcome`, outcome, `#(Type=="approval/asked").Approval.reason`, request.Get("reason").Str)
		if ran := strings.HasPrefix(events.Get(toolText).Str, "granted"); ran != (verdict == cordis.VerdictAllow) {
			t.Errorf("after the verdict %q the tool gave %s", verdict, events.Get(toolText))
		}
	}
}

func testQuestion(t *testing.T, s subject) {
	id := s.start(t, model.Stream(300, "a"), model.Ask("Which?", "red", "blue"))
	request := s.notice(t, id, `#(kind=="asked").request`)
	rig.Expect(t, request, "questions.0.question", "Which?", "questions.0.options.#.label", []string{"red", "blue"})
	long := strings.Repeat("green ", 2000) + "really"
	s.call(t, "Answer", cordis.Answer{Key: request.Get("key").Str, Verdict: cordis.VerdictReply, Replies: []cordis.Reply{{ID: "q1", Custom: long}}})
	rig.Expect(t, s.notice(t, id, `#(kind=="settled")`), "outcome", "answered")
	rig.Expect(t, gjson.Parse(s.ended(t, id).Get(toolText).Str), "answers.0.custom", long)

	id = s.start(t, model.Ask("Which?", "red", "blue"))
	s.call(t, "Answer", cordis.Answer{Key: s.notice(t, id, `#(kind=="asked").request.key`).Str, Verdict: cordis.VerdictRefuse})
	rig.Expect(t, s.ended(t, id), `#(Type=="tool/result").Result.IsError`, true, `#(Type=="tool/result").Result.Code`, "ASK_CANCELLED", endReason, cordis.EndCompleted)
}

func testSubagent(t *testing.T, s subject) {
	gate := s.gate(t)
	parent := s.start(t, model.BackgroundSubagent(model.Say("begun"), gate.Hold()))
	child := gate.Await(t)
	s.notice(t, child, `#(event.Type=="assistant/streaming")`)
	rig.Expect(t, s.notice(t, child, `#(kind=="live").header`), "parentId", parent, "subagent", true)
	rig.Expect(t, s.row(t, child), "parentId", parent, "subagent", true, "running", true)
	s.call(t, "Stop", cordis.Stop{SessionID: child, LastTurn: 1})
	rig.Expect(t, s.ended(t, child), endReason, cordis.EndAborted)
}

func testFork(t *testing.T, s subject) {
	parent := s.start(t, model.Say("shared"))
	end := s.ended(t, parent).Get(`#(Type=="turn/end").Seq`).Int()
	header := s.call(t, "Fork", parent)
	rig.Expect(t, header, "parentId", parent, "subagent", nil)
	if header.Get("seedLength").Int() <= end {
		t.Errorf("the seed of %s leaves out the turn that ended at %d", header.Raw, end)
	}
	rig.Expect(t, s.call(t, "Log", cordis.LogQuery{SessionID: header.Get("id").Str}).Get("events"), answers, []string{"shared"})
}

func testModels(t *testing.T, s subject) {
	catalog := s.call(t, "Models")
	rig.Expect(t, catalog, `models.#(id=="deepseek-v4-pro").efforts.0`, "off", "native.groups.0.id", catalog.Get("default.provider").Str)
	if s.line != "web" {
		rig.Expect(t, catalog, "models.0.textOnly", true)
	}
	id := s.create(t)
	s.refused(t, cordis.CodeModelUnavailable, "SelectModel", id, cordis.ModelChoice{Provider: "absent", Model: "any"})
	s.call(t, "SelectModel", id, cordis.ModelChoice{Provider: catalog.Get("default.provider").Str, Model: "deepseek-v4-pro"})
	s.call(t, "Prompt", promptOf(id, "hello"))
	rig.Expect(t, s.ended(t, id), `#(Type=="assistant/message").Message.Model`, "deepseek-v4-pro")
	rig.Expect(t, s.call(t, "Models"), "default", json.RawMessage(catalog.Get("default").Raw))
}

func testPermissions(t *testing.T, s subject) {
	id := s.create(t)
	rig.Expect(t, s.call(t, "Permission", id), "@this", "workspace-write")
	rig.Expect(t, s.call(t, "SetPermission", id, "read-only", true), "@this", "read-only")
	s.notice(t, id, `#(event.Value=="read-only")`)
	if outcome := s.try(t, "SetPermission", id, "absent", false); outcome.Get("code").Str == "" {
		t.Errorf("an unknown preset gave %s", outcome.Raw)
	}
	rig.Expect(t, s.call(t, "Commands", id), `#(name=="permission").input.hint`, "<preset>")
	rig.Expect(t, s.call(t, "RunCommand", id, "/permission workspace-write"), "kind", "success")
	rig.Expect(t, s.call(t, "Permission", id), "@this", "workspace-write")
	s.refused(t, cordis.CodeUnknownCommand, "RunCommand", id, "/absent")
}

func testWorkspaces(t *testing.T, s subject) {
	dir := rig.TempDir(t)
	workspace := s.call(t, "RegisterWorkspace", dir).Get("workspaceId").Str
	rig.Expect(t, s.call(t, "RegisterWorkspace", dir), "workspaceId", workspace, "path", dir)
	s.refused(t, "workspace-invalid-path", "RegisterWorkspace", filepath.Join(dir, "absent"))
	id := s.call(t, "Create", cordis.NewSession{WorkspaceID: workspace}).Get("id").Str
	rig.Expect(t, s.call(t, "WorkspaceSessions", workspace), "@this", []string{id})
	rig.Expect(t, s.call(t, "Workspaces"), `#(workspaceId=="`+workspace+`").sessionCount`, 1)

	s.call(t, "Archive", id, false)
	rig.Expect(t, s.call(t, "Archived"), `#(=="`+id+`")`, id)
	if s.line == "web" {
		s.refused(t, cordis.CodeUnavailable, "Unarchive", id)
		return
	}
	s.call(t, "Unarchive", id)
	rig.Expect(t, s.call(t, "Archived"), `#(=="`+id+`")`, nil)
}

func testUnknown(t *testing.T, s subject) {
	const id = "../absent"
	s.refused(t, cordis.CodeSessionNotFound, "Log", cordis.LogQuery{SessionID: id})
	s.refused(t, cordis.CodeSessionNotFound, "Prompt", promptOf(id, "hello"))
	s.refused(t, cordis.CodeSessionNotFound, "Fork", id)
	s.refused(t, cordis.CodeSessionNotFound, "Permission", id)
	s.refused(t, cordis.CodeSessionNotFound, "Commands", id)
	s.refused(t, cordis.CodeSessionNotFound, "Archive", id, false)
}

func testCold(t *testing.T, s subject) {
	revision := s.call(t, "Revisions").Get(s.cold).Str
	log := s.call(t, "Log", cordis.LogQuery{SessionID: s.cold})
	rig.Expect(t, log, "live", nil, "events."+answers, []string{"stored"})
	s.call(t, "Stop", cordis.Stop{SessionID: s.cold, LastTurn: 1})
	rig.Expect(t, s.row(t, s.cold), "id", s.cold, "live", nil, "blank", nil)
	rig.Expect(t, s.call(t, "Revisions"), s.cold, revision)
	if one := s.call(t, "Revision", s.cold).Str; one != "" && one != revision {
		t.Errorf("its revision is %q alone, and %q among all", one, revision)
	}

	s.call(t, "Prompt", promptOf(s.cold, model.Script(model.Say("woken"))))
	s.notice(t, s.cold, `#(kind=="live")`)
	s.notice(t, s.cold, `#(event.Message.Text=="woken")`)
	rig.Expect(t, s.call(t, "Log", cordis.LogQuery{SessionID: s.cold, FromSeq: log.Get("nextSeq").Int()}), "events.0.Type", cordis.EventResumed)
	rig.Equal(t, s.call(t, "Revision", s.cold).Str, "")
	if s.call(t, "Revisions").Get(s.cold).Str == revision {
		t.Errorf("the revision stayed %q after a turn", revision)
	}
}
