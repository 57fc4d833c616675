package relay

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"testing"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

func TestFingerprints(t *testing.T) {
	hash := func(texts ...string) string {
		var content []cordis.Part
		for _, text := range texts {
			content = append(content, cordis.Part{Type: cordis.PartText, Text: text})
		}
		return keyOf(&toolkit.Call{}, "k", object{"runId": "r"}, content).Hash
	}
	// What JSON.stringify writes.
	want := sha256.Sum256([]byte(`{"imageCount":0,"runId":"r","summary":"<é>\b\n` + "\u2028" + `\\u2029"}`))
	if got := hash("<é>\b\n\u2028\\u2029"); got != hex.EncodeToString(want[:]) {
		t.Errorf("a plain text has fingerprint %s", got)
	}
	if hash("a\nb", "c") == hash("a", "b\nc") {
		t.Error("different parts share a fingerprint")
	}
}

func TestTheFeedReportsItsGaps(t *testing.T) {
	feed := NewFeed()
	add := func(count, size int) {
		for range count {
			feed.add(&run.Record{}, "log", strings.Repeat("x", size))
		}
	}
	add(2, 1)
	early, err := feed.after("0")
	if err != nil || len(early.Notifications) != 2 {
		t.Fatalf("%+v, %v", early, err)
	}
	add(maxNotifications, 1)
	if page, err := feed.after(fmt.Sprint(early.NextCursor)); err != nil || len(page.Notifications) != maxNotifications {
		t.Errorf("from the last cursor that was dropped: %d, %v", len(page.Notifications), err)
	}
	for _, cursor := range []string{"0", fmt.Sprint(early.NextCursor - 1)} {
		_, err = feed.after(cursor)
		if gap, ok := errors.AsType[*cursorError](err); !ok || !fault.Is(err, codeCursorExpired) || gap.detail.Resync.DiscardedThroughCursor != early.NextCursor {
			t.Errorf("from %s: %v", cursor, err)
		}
	}
	add(3, maxFeedBytes/3)
	if page, _ := feed.after(""); len(page.Notifications) != 2 {
		t.Errorf("%d notifications fit the byte limit", len(page.Notifications))
	}
}

func TestTaskMemoryIsBounded(t *testing.T) {
	var tasks taskMemory
	for _, id := range []string{"a", "b", "b", "c"} {
		tasks.remember(id, strings.Repeat("x", maxRememberedBytes/2))
	}
	for id, want := range map[string]bool{"a": false, "b": true, "c": true} {
		if _, known := tasks.recall(id); known != want {
			t.Errorf("%s is known: %v", id, known)
		}
	}
}

const stateWithLeases = "\ufeff" + `{"schemaVersion":2,"runs":[
	{"snapshot":{"runId":"new","operationId":"o1","sessionId":"s1","status":"failed","error":"E: why","startedAt":"2026-01-01T00:00:00.000Z"}},
	{"snapshot":{"runId":"reused","operationId":"o2","sessionId":"s2","sessionReused":true,"status":"running","startedAt":"2026-01-01T00:00:00.000Z"},"promptRpcId":"p"}],
"operations":[{"operationId":"o4","runId":"reused","kind":"steer","rpcId":"q","state":"acknowledged"}],
"permissionLeases":[
	{"sessionId":"s1","ownerOperationId":"o1","state":"acquired","previousPermission":"workspace-write","grantedPermission":"read-only"},
	{"sessionId":"s2","ownerOperationId":"o2","state":"acquired","previousPermission":"workspace-write","grantedPermission":"read-only"},
	{"sessionId":"s3","ownerOperationId":"o3","state":"prepared","previousPermission":"read-only","grantedPermission":"danger-full-access"},
	{"sessionId":"s4","ownerOperationId":"o5","state":"released"}]}`

func TestOldLeasesAndSteersFindTheirRuns(t *testing.T) {
	state, err := parseState([]byte(stateWithLeases))
	if err != nil {
		t.Fatal(err)
	}
	var legacy legacyState
	state.addTo(&legacy)
	var got []string
	for _, run := range legacy.Runs {
		got = append(got, fmt.Sprintf("%s ended=%v leased=%v steps=%d", run.SessionID, run.Outcome != nil, run.Lease.Open(), len(run.Steps)))
	}
	want := "s1 ended=true leased=false steps=1; s2 ended=false leased=true steps=2; s3 ended=false leased=true steps=1"
	if strings.Join(got, "; ") != want {
		t.Errorf("got %q", got)
	}
}

func FuzzState(f *testing.F) {
	for _, seed := range []string{stateWithLeases, `{"schemaVersion":4}`, `{"schemaVersion":1,"runs":[null]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		state, err := parseState([]byte(text))
		if err != nil {
			return
		}
		var legacy legacyState
		if state.addTo(&legacy); len(legacy.Runs) < len(state.Runs) || len(legacy.Operations) != len(state.Operations) {
			t.Errorf("records were lost from %s", text)
		}
	})
}

func TestOnlyTheSandboxedPresetsNeedNoConsent(t *testing.T) {
	for preset, needed := range map[string]bool{access.ReadOnly: false, access.WorkspaceWrite: false, access.FullAccess: true, "the-users-own": true} {
		unasked, agreed := startInput{PermissionPreset: preset}, startInput{PermissionPreset: preset, consent: consent{true}}
		if fault.Is(unasked.check(), codeNeedsConsent) != needed || agreed.check() != nil {
			t.Errorf("%s gives %v, and with consent %v", preset, unasked.check(), agreed.check())
		}
	}
}
