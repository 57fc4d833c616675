//go:build unix

package host

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"dsh-mcp/cordis"
	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// outsideDir is a folder that no sandbox opens, as it does /tmp.
func outsideDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("/var/tmp", "dsh-mcp 'cache' ")
	rig.Must(t, err)
	t.Cleanup(func() {
		// Go makes its modules read-only.
		rig.Must(t, exec.CommandContext(context.Background(), "chmod", "-R", "u+w", dir).Run())
		rig.Must(t, os.RemoveAll(dir))
	})
	return dir
}

// offlineGo is the environment of a user whose Go cannot download, and has example.test/dep in its cache.
func offlineGo(t *testing.T) map[string]string {
	t.Helper()
	dir := outsideDir(t)
	var archive bytes.Buffer
	files := zip.NewWriter(&archive)
	source, err := files.Create("example.test/dep@v1.0.0/dep.go")
	rig.Must(t, err)
	_, err = source.Write([]byte("package dep\n"))
	rig.Must(t, err)
	rig.Must(t, files.Close())
	for extension, content := range map[string]string{"zip": archive.String(), "mod": "module example.test/dep\n", "info": `{"Version":"v1.0.0"}`} {
		rig.WriteFile(t, filepath.Join(dir, "mod/cache/download/example.test/dep/@v/v1.0.0."+extension), content)
	}
	return map[string]string{"GOMODCACHE": filepath.Join(dir, "mod"), "GOCACHE": filepath.Join(dir, "build"), "GOPROXY": "off", "GOSUMDB": "off"}
}

func (c chat) execute(t *testing.T, command string) gjson.Result {
	t.Helper()
	// Longer than the shell's own limit.
	return c.call(t, "Execute", cordis.Execution{SessionID: c.id, Command: command, Timeout: time.Hour})
}

func testExecute(t *testing.T, l lab) {
	c := l.open(t, "")
	logged := c.call(t, "Work", c.id).Get("nextSeq").Int()
	rig.Expect(t, c.execute(t, "echo a; echo b >&2; pwd; touch made; (exit 3) | cat"), "exitCode", 3, "output", "a\nb\n"+c.dir+"\n", "timedOut", nil)
	rig.Equal(t, exists(filepath.Join(c.dir, "made")), true)
	rig.Contains(t, c.execute(t, "if").Get("output").Str, "syntax error")
	long := c.execute(t, "seq 200000")
	if output := long.Get("output").Str; !long.Get("truncated").Bool() || !strings.HasSuffix(output, "\n200000\n") || len(output) > 1<<17 {
		t.Errorf("of a long output we got %d bytes: %.80s", len(output), long.Raw)
	}
	rig.Expect(t, c.call(t, "Execute", cordis.Execution{SessionID: c.id, Command: "sleep 600", Timeout: 200 * time.Millisecond}), "timedOut", true, "exitCode", nil)
	rig.Expect(t, c.call(t, "Work", c.id), "nextSeq", logged)

	rig.Expect(t, c.execute(t, "touch "+strconv.Quote(filepath.Join(outsideDir(t), "escaped"))), "exitCode", 1)
	c.call(t, "SetPermission", c.id, "read-only", false)
	rig.Expect(t, c.execute(t, "touch denied"), "exitCode", 1)
	c.refused(t, cordis.CodeSessionNotFound, "Execute", cordis.Execution{SessionID: "absent", Command: "true", Timeout: time.Minute})
}

// executeForEver starts a command that only SIGKILL ends, and returns a check that it is gone.
func (c chat) executeForEver(ctx context.Context, t *testing.T) (expectGone func()) {
	t.Helper()
	body, err := json.Marshal([]any{cordis.Execution{SessionID: c.id, Command: "trap '' TERM; echo $$ >next; mv next pid; exec sleep 600", Timeout: time.Hour}})
	rig.Must(t, err)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+"?host=Execute", bytes.NewReader(body))
	rig.Must(t, err)
	go func() {
		if response, err := http.DefaultClient.Do(request); err == nil {
			_ = response.Body.Close()
		}
	}()
	file := filepath.Join(c.dir, "pid")
	rig.Await(t, "the command to start", func() bool { return exists(file) })
	pid, err := strconv.Atoi(strings.TrimSpace(rig.ReadFile(t, file)))
	rig.Must(t, err)
	return func() {
		t.Helper()
		rig.Await(t, "the command to die", func() bool { return syscall.Kill(pid, 0) != nil })
	}
}

func testExecuteCancelled(t *testing.T, l lab) {
	ctx, cancel := context.WithCancel(t.Context())
	expectGone := l.open(t, "").executeForEver(ctx, t)
	cancel()
	expectGone()
}

func testCache(t *testing.T, l lab) {
	c, cache := l.open(t, ""), outsideDir(t)
	rig.WriteFile(t, filepath.Join(c.dir, "go.mod"), "module example.test/app\n\nrequire example.test/dep v1.0.0\n")
	rig.WriteFile(t, filepath.Join(c.dir, "app.go"), "package app\n\nimport _ \"example.test/dep\"\n")
	const build = "go build -mod=mod ./..."
	if output := c.execute(t, build).Get("output").Str; !strings.Contains(output, "permission denied") && !strings.Contains(output, "read-only file system") {
		t.Errorf("without a cache the build gave %q", output)
	}

	c.call(t, "SetCache", c.id, cache)
	if built := c.execute(t, build+` && echo kept >"$npm_config_cache"`); built.Get("exitCode").Raw != "0" {
		t.Fatalf("with a cache the build gave %s", built.Raw)
	}
	c.say(t, model.Subagent(model.Bash(`cat "$npm_config_cache" && touch "$GOCACHE/subagent"`), model.EchoResult()), model.EchoResult())
	c.finished(t, 1, "kept\n")
	rig.Equal(t, exists(filepath.Join(cache, "go-build", "subagent")), true)

	touch := "echo >" + strconv.Quote(filepath.Join(cache, "probe"))
	rig.Expect(t, l.open(t, "").execute(t, touch), "exitCode", 1)
	c.call(t, "SetPermission", c.id, "read-only", false)
	rig.Expect(t, c.execute(t, touch), "exitCode", 1)
	c.call(t, "SetPermission", c.id, "workspace-write", false)
	rig.Expect(t, c.execute(t, touch), "exitCode", 0)
	c.call(t, "SetCache", c.id, "")
	rig.Expect(t, c.execute(t, touch), "exitCode", 1)
}
