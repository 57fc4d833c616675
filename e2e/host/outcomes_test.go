//go:build unix

package host

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/cordis"
	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

const toolResults = `#(Type=="tool/result")#.Result`

// results waits for the end of the work, and returns the results of the session's calls.
func (c chat) results(t *testing.T, query cordis.LogQuery) gjson.Result {
	t.Helper()
	c.awaitWork(t, "the end of the work", isOver)
	query.SessionID = c.id
	return c.call(t, "Log", query).Get("events." + toolResults)
}

func testCommandEnds(t *testing.T, l lab) {
	c := l.begin(t, model.Bash("echo '[exit code: 7]'"), model.Bash("exit 3"),
		model.Call("bash", rig.Object{"command": "sleep 600", "description": "Too slow", "timeoutMs": 200}),
		model.Job("exit 5"), model.AwaitJob(), model.Subagent(model.Bash("exit 6")))
	results := c.results(t, cordis.LogQuery{})
	rig.Expect(t, results, "0.Command", rig.Object{"exitCode": 0}, "1.Command", rig.Object{"exitCode": 3},
		"2.Command.timedOut", true, "2.Command.exitCode", nil, "4.Command", nil,
		"3.Command", rig.Object{"jobId": c.call(t, "Work", c.id).Get("jobs.0.id").Str})
	rig.Expect(t, c.get(t, "notices="+c.id).Result, `#(event.Type=="tool/result")#|1.event.Result.Command.exitCode`, 3)
	child := c.call(t, "Sessions").Get(`#(parentId=="` + c.id + `").id`).Str
	rig.Expect(t, c.call(t, "Log", cordis.LogQuery{SessionID: child}), "events."+toolResults+"|0.Command.exitCode", 6)
}

func testFilesWritten(t *testing.T, l lab) {
	c := l.open(t, "")
	rig.WriteFile(t, filepath.Join(c.dir, "real", "old.txt"), "one\n")
	rig.Must(t, os.Symlink("real", filepath.Join(c.dir, "link")))
	c.say(t, model.Write("link/new.txt", "new\n"), model.Read("link/old.txt"), model.Edit("link/old.txt", "one", "two"), model.Edit("link/old.txt", "absent", "x"))
	created, edited := filepath.Join(c.dir, "real", "new.txt"), filepath.Join(c.dir, "real", "old.txt")
	rig.Expect(t, c.results(t, cordis.LogQuery{}),
		"0.Wrote", []rig.Object{{"path": created, "created": true}}, "1.Wrote", nil, "2.Wrote", []rig.Object{{"path": edited}}, "3.Wrote", nil)
	rig.Expect(t, c.results(t, cordis.LogQuery{FileContents: true}), "0.Wrote.0.before", nil, "2.Wrote.0.before", "one\n")
}

func testOutcomesInOtherPresets(t *testing.T, l lab) {
	c := l.open(t, "code")
	c.say(t, model.Call("run_code", rig.Object{
		"code": `await tools.bash({command: "exit 8", description: "inner"}); await tools.write({file_path: "a", content: "a"})`, "description": "outer",
	}))
	rig.Expect(t, c.results(t, cordis.LogQuery{}), "0.Command.exitCode", 8, "1.Wrote.0.path", filepath.Join(c.dir, "a"), "2.Wrote", nil)

	c = l.open(t, "minimal")
	path := filepath.Join(c.dir, "a")
	c.say(t, model.Call("str_replace_editor", rig.Object{"command": "create", "path": path, "file_text": "a"}),
		model.Call("str_replace_editor", rig.Object{"command": "view", "path": path}))
	rig.Expect(t, c.results(t, cordis.LogQuery{}), "0.Wrote", []rig.Object{{"path": path, "created": true}}, "1.Wrote", nil)
}

func testWholeResults(t *testing.T, l lab) {
	c := l.open(t, "")
	rig.WriteFile(t, filepath.Join(c.dir, "long"), strings.Repeat("start ", 1000)+"middle"+strings.Repeat(" end", 1000))
	c.say(t, model.Bash("cat long"), model.Repeat(600_000, "x"), model.Bash("true"))
	rig.Lacks(t, c.results(t, cordis.LogQuery{}).Get("0.Text").Str, "middle")
	rig.Contains(t, c.results(t, cordis.LogQuery{WholeResults: true}).Get("0.Text").Str, "start middle end")
	if l.web {
		return
	}
	first := c.call(t, "Log", cordis.LogQuery{SessionID: c.id, OnePage: true})
	rig.Expect(t, first, "more", true, "events."+toolResults+"|#", 1)
	rig.Expect(t, c.call(t, "Log", cordis.LogQuery{SessionID: c.id, OnePage: true, FromSeq: first.Get("nextSeq").Int()}), "more", nil, "events."+toolResults+"|#", 1)
}
