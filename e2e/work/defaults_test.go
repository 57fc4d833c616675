//go:build linux

package work_test

import (
	"net/url"
	"slices"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestWithoutAFolderNothingIsWritten(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	write := model.Write("unasked.txt", "x")
	rig.Expect(t, u.With("X-Dsh-Mcp-Project", url.PathEscape(u.dir)).Call(t, "dsh_run_prompt", task(nil, write)), "cwd", u.dir, "note", nil)
	rig.Equal(t, u.exists("unasked.txt"), true)

	u.dir = u.h.Cwd
	result := u.Call(t, "dsh_run_prompt", task(nil, write))
	rig.Expect(t, result, "status", "completed", "cwd", u.dir, "permissionPreset", "read-only")
	rig.Contains(t, result.Get("note").Str, "No folder was chosen", "cwd")
	rig.Contains(t, u.Refused(t, "dsh_continue_session",
		task(rig.Object{"sessionId": result.Get("sessionId").Str, "permissionPreset": "workspace-write"}, write)), "No folder was chosen")
	rig.Equal(t, u.exists("unasked.txt"), false)
}

func TestASandboxHoldsOrTheCallIsRefused(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	for _, preset := range []string{"minimal", "code", "cordis"} {
		rig.Contains(t, u.Refused(t, "dsh_run_prompt", task(rig.Object{"cwd": u.dir, "agentPreset": preset, "permissionPreset": "read-only"})),
			preset, "outside the sandbox")
	}
	rig.Expect(t, u.run(rig.Object{"agentPreset": "minimal"}), "status", "completed", "sandboxed", false)

	for preset, offered := range map[string]bool{"read-only": false, "workspace-write": true} {
		result := u.run(rig.Object{"permissionPreset": preset})
		rig.Expect(t, result, "sandboxed", nil)
		rig.Equal(t, slices.Contains(u.h.Model.Requests(result.Get("sessionId").Str)[0].Tools, "workflow"), offered)
	}
}

func TestADefaultAgentThatLeavesTheSandboxGivesWay(t *testing.T) {
	t.Parallel()
	u := newUser(t, rig.Start(t, rig.Options{Patch: "- id: agent-presets\n  config:\n    default: minimal\n"}))
	rig.Expect(t, u.run(nil), "status", "completed", "sandboxed", false)
	confined := u.run(rig.Object{"permissionPreset": "read-only"})
	rig.Expect(t, confined, "status", "completed", "sandboxed", nil)
	rig.Expect(t, u.Call(t, "dsh_read_session", rig.Object{"sessionId": confined.Get("sessionId").Str}), "agentPreset", "standard")
}

func TestAReadOnlyCallerCannotWriteThroughUs(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	reply := u.RPC(t, "tools/call", rig.Object{
		"name": "dsh_run_prompt", "arguments": task(rig.Object{"cwd": u.dir}, model.Bash("touch through.txt")),
		"_meta": rig.Object{"x-codex-turn-metadata": rig.Object{"sandbox_mode": "read-only"}},
	})
	result := gjson.Parse(reply.Get("result.structuredContent").Raw)
	rig.Expect(t, result, "status", "completed", "permissionPreset", "read-only")
	rig.Contains(t, result.Get("note").Str, "-s workspace-write")
	rig.Equal(t, u.exists("through.txt"), false)
}

func TestAnOldSubagentHasTheSandboxOfTheRunThatWakesIt(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	gate := u.h.Gate(t)
	first := u.run(noWait, model.BackgroundSubagent(gate.Hold(), model.Say("Here.")), model.Say("Delegated."))
	subagent := gate.Await(t)
	gate.Release()
	u.wait(first)
	for _, preset := range []string{"read-only", "workspace-write"} {
		writing := model.Script(model.Write(preset+".txt", "x"), model.Bash("touch "+preset+".log"))
		rig.Expect(t, u.next(first, rig.Object{"permissionPreset": preset}, model.Call("send_message", rig.Object{"subagent_id": subagent, "message": writing})),
			"status", "completed", "digest.commands.#", 1)
		rig.Equal(t, [2]bool{u.exists(preset + ".txt"), u.exists(preset + ".log")}, [2]bool{preset != "read-only", preset != "read-only"})
	}
}
