//go:build unix

package relay_test

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

const longAgo = "2026-01-02T03:04:05.678Z"

func encode(t *testing.T, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	rig.Must(t, err)
	return string(data)
}

// fingerprint is Relay's for a start that gives only a workspace and a task.
func fingerprint(t *testing.T, request rig.Object) string {
	t.Helper()
	return fmt.Sprintf("%x", sha256.Sum256([]byte(encode(t, rig.Object{
		"agentPreset": nil, "imageCount": 0, "model": nil, "parentRunId": nil, "permissionPreset": readOnly, "provider": nil,
		"reasoningEffort": nil, "sessionId": nil, "sessionMode": "fresh", "summary": request["task"], "workspace": request["workspace"],
	}))))
}

// The functions below write records as Relay's state.json has them.

func oldService(id, dir string) rig.Object {
	return rig.Object{
		"serviceId": id, "workspaceId": "old-workspace", "workspace": dir, "status": "running", "webUrl": "http://127.0.0.1:39301/", "browserOpened": false,
		"browserError": nil, "managedProcess": false, "processId": nil, "attachedAt": longAgo, "stoppedAt": nil,
	}
}

// oldRun is a run that succeeded, unless the pairs say otherwise.
func oldRun(id, sessionID, dir, rpcID string, pairs ...any) rig.Object {
	return rig.Object{"baselineSeq": 0, "promptRpcId": cmp.Or(rpcID, id+"-rpc"), "snapshot": with(rig.Object{
		"runId": id, "operationId": id + "-op", "idempotencyKey": id + "-key", "serviceId": "old-service", "sessionId": sessionID, "sessionReused": false,
		"parentRunId": nil, "workspace": dir, "webUrl": "http://127.0.0.1:39301/?sessionId=" + sessionID, "status": "succeeded", "modelSelection": nil,
		"permissionPreset": readOnly, "agentPreset": "standard", "modelDefaultRestore": "not-needed", "warnings": []any{},
		"task": "[prompt text not persisted]", "taskPersisted": false, "taskImageCount": 0, "cancelRequested": false, "startedAt": longAgo,
		"lastProgressAt": longAgo, "finishedAt": longAgo, "promptAdmission": "accepted", "promptMessageId": "old-message", "assistantText": "hi\n",
		"assistantTextBytes": 3, "assistantTextTruncated": false, "lastEventSeq": 34, "error": nil,
	}, pairs...)}
}

// runWithoutOperation is for version 1, which keeps no operations.
func runWithoutOperation(id, sessionID, dir string) rig.Object {
	run := oldRun(id, sessionID, dir, "")
	maps.DeleteFunc(run["snapshot"].(rig.Object), func(name string, _ any) bool { return name == "operationId" || name == "idempotencyKey" })
	return run
}

func oldOperation(runID, principal, hash, state string) rig.Object {
	return rig.Object{
		"operationId": runID + "-op", "clientPrincipalId": principal, "idempotencyKey": runID + "-key", "requestFingerprint": hash, "runId": runID, "kind": "start",
		"rpcId": runID + "-rpc", "fencingEpoch": 0, "state": state, "messageId": nil, "error": nil, "createdAt": longAgo, "updatedAt": longAgo,
	}
}

func oldLease(runID, sessionID, previous, granted string) rig.Object {
	return rig.Object{
		"leaseId": runID + "-lease", "sessionId": sessionID, "ownerOperationId": runID + "-op", "previousPermission": previous, "grantedPermission": granted,
		"expiresAt": longAgo, "state": "acquired", "error": nil, "createdAt": longAgo, "updatedAt": longAgo,
	}
}

// filesIn returns each file's content and time of change.
func filesIn(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	rig.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		files[path] = fmt.Sprint(info.ModTime(), rig.ReadFile(t, path))
		return err
	}))
	return files
}

func wantUntouched(t *testing.T, before map[string]string, dir string) {
	t.Helper()
	after := filesIn(t, dir)
	for path, content := range before {
		if after[path] != content {
			t.Errorf("%s has changed", path)
		}
	}
}

// The steps are those of docs/switching-from-relay.md.
func TestSwitchingFromRelay(t *testing.T) {
	t.Parallel()
	h := rig.New(t, rig.Options{Bundles: []string{rig.Bundle(t), testdata(t, "other-relay")}})
	oldToken := strings.Repeat("o", 43)
	for name, content := range map[string]string{"relay-endpoint.json": "theirs", "relay-status.json": "theirs", "v3/relay-token": oldToken + "\n"} {
		rig.WriteFile(t, filepath.Join(relayRoot(h), name), content)
	}
	theirs := filesIn(t, relayRoot(h))
	h.Boot(t)
	h.AwaitOutput(t, "harness-relay-mcp is installed too")
	rig.Contains(t, h.Run(t, "doctor").Stdout, "harness-relay-mcp is installed too")
	rig.Contains(t, h.MCP(t).At(route).Post(t, "{}").Body, "the other Relay")

	u, page := user{h: h, name: "codex:user", dir: register(t, h)}, h.Page(t)
	leased, stuck := page.NewSession(t, u.dir), page.NewSession(t, u.dir)
	page.Prompt(t, leased, model.Script(model.Say("Relay never saw this.")))
	page.Prompt(t, stuck, "Hello.")
	page.AwaitTurn(t, leased, 1)
	page.AwaitTurn(t, stuck, 1)
	rpcOf := func(id string) string { return prompts(t, h, id)[0].Get("data.source.rpcId").Str }
	unfinished := []any{"status", "running", "finishedAt", nil, "assistantText", "", "sessionReused", true, "permissionPreset", writing}
	request := rig.Object{"workspace": u.dir, "task": "Grüß dich.", "idempotencyKey": "done-key"}
	done := oldRun("done", leased, u.dir, "")
	states := map[string]string{
		"v1": "\ufeff" + encode(t, rig.Object{"schemaVersion": 1, "services": []any{with(oldService("stopped", u.dir), "status", "stopped", "stoppedAt", longAgo)},
			"runs": []any{
				oldRun("failed", leased, u.dir, "", "status", "failed", "error", "AUTH: no key", "task", "PELICAN", "taskPersisted", true, "assistantTextTruncated", true),
				runWithoutOperation("bare-1", leased, u.dir), runWithoutOperation("bare-2", leased, u.dir),
			}}) + "\r\n",
		"v2": encode(t, rig.Object{"schemaVersion": 2, "services": []any{},
			"runs":             []any{oldRun("stuck", stuck, u.dir, rpcOf(stuck), unfinished...), oldRun("vanished", "session-gone", u.dir, "", unfinished...)},
			"operations":       []any{oldOperation("orphan", u.name, "0", "prepared")},
			"permissionLeases": []any{oldLease("stuck", stuck, "deleted-preset", writing)}}),
		"v3": encode(t, rig.Object{
			"schemaVersion": 3, "authorityId": "embedded-x", "mode": "embedded", "hostIdentity": "http://loopback:39301", "instanceId": "embedded-x",
			"migration": rig.Object{"sourceSchemaVersion": 2, "sourcePath": "/x", "sourceDigest": "0", "copiedAt": longAgo},
			"services":  []any{oldService("old-service", u.dir)}, "runs": []any{done, oldRun("stale", leased, u.dir, rpcOf(leased), unfinished...)},
			"operations":       []any{oldOperation("done", u.name, fingerprint(t, request), "acknowledged"), oldOperation("stale", u.name, "0", "prepared")},
			"permissionLeases": []any{oldLease("stale", leased, readOnly, writing)},
		}),
		"cut":    `{"schemaVersion":3,"services":[`,
		"future": `{"schemaVersion":4}`,
	}
	h.Stop(t)
	if !maps.Equal(theirs, filesIn(t, relayRoot(h))) {
		t.Errorf("Relay's files have changed: %v", filesIn(t, relayRoot(h)))
	}

	for dir, content := range states {
		rig.WriteFile(t, filepath.Join(relayRoot(h), dir, "state.json"), content)
	}
	rig.Must(t, os.Remove(descriptorOf(h)))
	theirs = filesIn(t, relayRoot(h))
	delete(theirs, filepath.Join(relayRoot(h), "relay-status.json"))
	h.Plugin(t, "remove", "harness-relay-mcp")
	h.Boot(t)
	u = u.through(rig.NewClient(h.URL+route, oldToken))
	named := func(id string) rig.JSON { return u.Call(t, "get_run", rig.Object{"runId": id}) }

	t.Run("ended runs and their keys carry over", func(t *testing.T) {
		want := with(done["snapshot"].(rig.Object), "webUrl", h.URL+"/?sessionId="+leased, "hostPollContract", named("done").Get("hostPollContract").Value())
		rig.Expect(t, named("done"), "@this", want)
		rig.Expect(t, u.start(t, request), "runId", "done")
		u.refuses(t, "OPERATION_CONFLICT", "start_run", with(request, "task", "Another."))
		rig.Expect(t, named("failed"), "status", "failed", "error", "AUTH: no key", "taskPersisted", false, "assistantTextTruncated", true)
		rig.Lacks(t, storeBytes(t, h), "PELICAN")
		for _, id := range []string{"bare-1", "bare-2"} {
			rig.Expect(t, named(id), "runId", id, "status", "succeeded", "assistantText", "hi\n")
		}
		rig.Expect(t, u.Call(t, "list_services", nil), `services.#(serviceId=="old-service").status`, "running", `services.#(serviceId=="stopped").stoppedAt`, longAgo)
	})
	t.Run("unfinished runs get their true state", func(t *testing.T) {
		rig.Await(t, "the lease to end unasked", func() bool { return permissionOf(t, h, leased) == readOnly })
		rig.Expect(t, u.ended(t, named("stale")), "status", "succeeded", "assistantText", "Relay never saw this.")
		rig.Expect(t, u.Call(t, "reconcile_operation", rig.Object{"operationId": "stale-op"}), "operation.state", "reconciled", "run.runId", "stale")
		rig.Expect(t, u.Call(t, "reconcile_operation", rig.Object{"operationId": "orphan-op"}), "operation.state", "failed", "run", nil)
		rig.Expect(t, u.ended(t, named("vanished")), "status", "failed")
		rig.Expect(t, u.complete(t, "reply_run", rig.Object{"runId": "done", "task": "And now?"}), "status", "succeeded", "serviceId", "old-service")
	})
	t.Run("a lease that cannot be ended needs attention", func(t *testing.T) {
		session := rig.Object{"sessionId": stuck}
		run := u.ended(t, named("stuck"))
		rig.Expect(t, run, "status", "needs_attention", "attentionReason", "permission_restore_failed")
		rig.Contains(t, run.Get("warnings").Raw, "DSH_RELAY_PERMISSION_LEASE_MS")
		rig.Expect(t, u.Call(t, "reconcile_permissions", session), "restored", false)
		u.refuses(t, "PERMISSION_LEASE_CONFLICT", "reply_run", of(run, "task", "Go on."))
		choosePermission(t, h, stuck, readOnly)
		rig.Expect(t, u.Call(t, "reconcile_permissions", session), "restored", true)
		rig.Expect(t, named("stuck"), "status", "succeeded", "error", nil)
	})
	t.Run("once, untouched, and a damaged file is named", func(t *testing.T) {
		skipped := []string{filepath.Join("cut", "state.json"), "damaged", filepath.Join("future", "state.json"), "schemaVersion 4"}
		rig.Contains(t, h.Output(), skipped...)
		rig.Expect(t, u.Call(t, "list_runs", nil), "runs.#", 8)
		// Were the files read again, the runs that this prunes would come back.
		h.Reconfigure(t, rig.Object{"keepRuns": 1})
		rig.Await(t, "old runs to go", func() bool { return u.Call(t, "list_runs", nil).Get("runs.#").Int() == 1 })
		wantUntouched(t, theirs, relayRoot(h))
		rig.Must(t, os.Chtimes(filepath.Join(relayRoot(h), "v3", "state.json"), time.Time{}, time.Unix(1, 0))) // As a restore from a backup does.
		h.Reconfigure(t, rig.Object{"keepRuns": 100})
		doctor := u.Call(t, "doctor", nil)
		rig.Expect(t, doctor, "ok", true, "state.runs", 1)
		rig.Contains(t, doctor.Get("state.recoveryWarning").Str, skipped...)
	})
}
