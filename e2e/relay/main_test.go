//go:build unix

// Package relay_test holds Relay's tools, files, proxy and standalone mode to Relay's contract, on the real Harness.
package relay_test

import (
	"crypto/rand"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

const (
	route     = "/plugins/dsh-relay/mcp"
	provider  = "deepseek-official"
	readOnly  = "read-only"
	writing   = "workspace-write"
	unlimited = "danger-full-access"
)

var (
	sharing       sync.Once
	sharedHarness func(rig.T) *rig.Harness
)

// shared has Relay's default settings, an image model, answering, and a browser opener that only takes notes.
func shared(t *testing.T) *rig.Harness {
	t.Helper()
	path := testdata(t, "bin") + string(os.PathListSeparator) + rig.Tools(t).Path()
	sharing.Do(func() {
		sharedHarness = rig.Shared(rig.Options{
			Config: rig.Object{"answerUserRequests": true}, Patch: rig.VisionModel, Env: map[string]string{"PATH": path},
		})
	})
	return sharedHarness(t)
}

func testdata(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("testdata", name))
	rig.Must(t, err)
	return path
}

func relayRoot(h *rig.Harness) string {
	return filepath.Join(h.Home, "plugins", "dsh-relay", h.Profile)
}

func descriptorOf(h *rig.Harness) string { return filepath.Join(relayRoot(h), "relay-endpoint.json") }

func statusOf(t *testing.T, h *rig.Harness) gjson.Result {
	t.Helper()
	return readJSON(t, filepath.Join(relayRoot(h), "relay-status.json"))
}

func readJSON(t *testing.T, path string) gjson.Result {
	t.Helper()
	return gjson.Parse(rig.ReadFile(t, path))
}

// dial finds the route as Relay's proxy does.
func dial(t *testing.T, descriptor string) rig.Client {
	t.Helper()
	file := readJSON(t, descriptor)
	return rig.NewClient(file.Get("mcpUrl").Str, strings.TrimSpace(rig.ReadFile(t, file.Get("tokenFilePath").Str)))
}

// user is a principal with a workspace of its own.
type user struct {
	rig.Client
	h         *rig.Harness
	name, dir string
}

func newUser(t *testing.T, h *rig.Harness) user {
	t.Helper()
	return user{h: h, name: "user-" + strings.ToLower(rand.Text()), dir: register(t, h)}.through(dial(t, descriptorOf(h)))
}

func (u user) through(client rig.Client) user {
	u.Client = client.With("X-DSH-Relay-Principal", u.name)
	return u
}

func (u user) as(name string) user {
	u.name = name
	return u.through(u.Client)
}

func register(t *testing.T, h *rig.Harness) string {
	t.Helper()
	dir := rig.TempDir(t)
	h.Page(t).Call(t, "workspace.create", rig.Object{"path": dir})
	return dir
}

// with returns arguments with more pairs of a name and a value.
func with(arguments rig.Object, pairs ...any) rig.Object {
	arguments = maps.Clone(arguments)
	for pair := range slices.Chunk(pairs, 2) {
		arguments[pair[0].(string)] = pair[1]
	}
	return arguments
}

func (u user) task(steps ...model.Step) rig.Object {
	return rig.Object{"workspace": u.dir, "task": model.Script(steps...)}
}

// of names a run, with more pairs.
func of(run rig.JSON, pairs ...any) rig.Object {
	return with(rig.Object{"runId": run.Get("runId").Str}, pairs...)
}

func sessionOf(run rig.JSON) string { return run.Get("sessionId").Str }

func (u user) start(t *testing.T, arguments rig.Object) rig.Result {
	t.Helper()
	return u.Call(t, "start_run", arguments)
}

// hold starts a run that has said "So far." and waits at the gate.
func (u user) hold(t *testing.T, pairs ...any) (rig.Result, rig.Gate) {
	t.Helper()
	gate := u.h.Gate(t)
	run := u.start(t, with(u.task(model.Say("So far."), model.Read("absent"), gate.Hold(), model.Say("The rest.")), pairs...))
	gate.Await(t)
	return run, gate
}

func (u user) ended(t *testing.T, run rig.JSON) (last rig.Result) {
	t.Helper()
	rig.Await(t, "the run's end", func() bool {
		last = u.Call(t, "wait_run", of(run))
		return last.Get("finishedAt").Str != ""
	})
	return last
}

// complete calls a tool that starts a run, and returns that run once it has ended.
func (u user) complete(t *testing.T, tool string, arguments rig.Object) rig.Result {
	t.Helper()
	return u.ended(t, u.Call(t, tool, arguments))
}

// awaitField reads a run until a field has that text.
func (u user) awaitField(t *testing.T, run rig.JSON, field, want string) (last rig.Result) {
	t.Helper()
	rig.Await(t, field+" to be "+want, func() bool {
		last = u.Call(t, "get_run", of(run))
		return last.Get(field).Str == want
	})
	return last
}

// refuses calls a tool that must fail with that code.
func (u user) refuses(t *testing.T, code, tool string, arguments rig.Object) rig.Result {
	t.Helper()
	result := u.Try(t, tool, arguments)
	if !result.IsError || result.Get("code").Str != code {
		t.Errorf("%s should have failed with %s, but gave %.1000s", tool, code, result.Text)
	}
	return result
}

// wantSessions counts the sessions that the Harness itself has in the user's directory.
func (u user) wantSessions(t *testing.T, want int) {
	t.Helper()
	rig.Expect(t, u.h.Page(t).Call(t, "session.list", nil), `items.#(cwd=="`+u.dir+`")#|#`, want)
}

// prompts returns the messages that people and callers have sent to a session's model.
func prompts(t *testing.T, h *rig.Harness, sessionID string) []gjson.Result {
	t.Helper()
	return slices.DeleteFunc(h.Page(t).History(t, sessionID, "user/message"), func(event gjson.Result) bool {
		return event.Get("data.source.kind").Str != "user"
	})
}

func wantPrompts(t *testing.T, h *rig.Harness, sessionID string, want int) {
	t.Helper()
	if got := len(prompts(t, h, sessionID)); got != want {
		t.Errorf("the session got %d prompts, want %d", got, want)
	}
}

func permissionOf(t *testing.T, h *rig.Harness, sessionID string) string {
	t.Helper()
	page := h.Page(t)
	page.Call(t, "session.models", rig.Object{"sessionId": sessionID}) // It wakes a cold session.
	return page.Call(t, "session.history", rig.Object{"sessionId": sessionID, "maxMessages": 1}).Get("projections.values.permissions.currentValue").Str
}

func wantPermission(t *testing.T, h *rig.Harness, sessionID, want string) {
	t.Helper()
	if got := permissionOf(t, h, sessionID); got != want {
		t.Errorf("the session's permission is %s, want %s", got, want)
	}
}

func choosePermission(t *testing.T, h *rig.Harness, sessionID, preset string) {
	t.Helper()
	h.Page(t).Call(t, "commands/execute", rig.Object{"args": rig.Object{"agentId": sessionID, "line": "/permission " + preset, "images": []any{}}})
}

// wantKeys holds an object to exactly the keys in a list separated by spaces.
func wantKeys(t *testing.T, object gjson.Result, list string) {
	t.Helper()
	got, want := slices.Sorted(maps.Keys(object.Map())), slices.Sorted(strings.FieldsSeq(list))
	if !slices.Equal(got, want) {
		t.Errorf("keys\n got %v\nwant %v", got, want)
	}
}

func wantAbsent(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Lstat(path); !os.IsNotExist(err) {
		t.Errorf("%s should not exist: %v", path, err)
	}
}

// storeBytes returns the run store's files as they are on disk.
func storeBytes(t *testing.T, h *rig.Harness) string {
	t.Helper()
	database := filepath.Join(h.StateDir(), "runs.db")
	return rig.ReadFile(t, database) + rig.ReadFile(t, database+"-wal")
}

// notifications waits until that many about a run have followed a cursor, and returns them.
func (u user) notifications(t *testing.T, cursor string, run rig.JSON, count int) (told gjson.Result) {
	t.Helper()
	rig.Await(t, "the run's notifications", func() bool {
		told = u.Call(t, "read_notifications", rig.Object{"cursor": cursor}).Get(`notifications.#(runId=="` + run.Get("runId").Str + `")#`)
		return len(told.Array()) >= count
	})
	return told
}
