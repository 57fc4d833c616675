package fold

import (
	"slices"
	"strings"

	"dsh-mcp/cordis"
)

// fileCall holds the arguments of the tools write, edit and str_replace_editor, and the result.
type fileCall struct {
	FilePath, OldString, NewString string
	Content                        *string

	Command, Path, OldStr string
	NewStr                *string
	InsertLine            int

	// action is "write", "edit", or the editor's command; target is the path that it writes.
	action, target string
	result         *cordis.ToolResult
	file           cordis.WrittenFile
}

func parseFileCall(call *cordis.ToolCall) (fileCall, bool) {
	if call == nil || !slices.Contains([]string{"write", "edit", "str_replace_editor"}, call.Name) {
		return fileCall{}, false
	}
	var c fileCall
	call.ReadArguments(map[string]any{
		"file_path": &c.FilePath, "content": &c.Content, "old_string": &c.OldString, "new_string": &c.NewString,
		"command": &c.Command, "path": &c.Path, "old_str": &c.OldStr, "new_str": &c.NewStr, "insert_line": &c.InsertLine,
	})
	if call.Name != "str_replace_editor" {
		c.action, c.target = call.Name, c.FilePath
	} else if slices.Contains([]string{"create", "str_replace", "insert"}, c.Command) {
		c.action, c.target = c.Command, c.Path
	}
	return c, c.target != ""
}

// Edits are the successful calls of file tools on one file, in the order in which they ended.
type Edits []fileCall

// EditsIn groups the file tools' calls by the name that pathOf gives to their paths and times.
// [Edits.Undo] needs events that were read with [cordis.LogQuery.FileContents].
func EditsIn(events []cordis.Event, pathOf func(path string, at int64) string) map[string]Edits {
	open := map[string]fileCall{}
	edits := map[string]Edits{}
	for _, event := range events {
		if c, ok := parseFileCall(event.Call); ok {
			open[event.Call.ID] = c
		}
		if event.Result == nil {
			continue
		}
		c, ok := open[event.Result.CallID]
		delete(open, event.Result.CallID)
		written := event.Result.Wrote
		if len(written) == 0 && ok && !event.Result.IsError {
			created := c.action == "create" || c.action == "write" && strings.Contains(event.Result.Text, "\nCreated file\n")
			written = []cordis.WrittenFile{{Path: c.target, Created: created}}
		}
		for _, file := range written {
			c.result, c.file = event.Result, file
			path := pathOf(file.Path, event.Time)
			edits[path] = append(edits[path], c)
		}
	}
	return edits
}

// Created reports whether the first edit made the file.
func (e Edits) Created() bool {
	return len(e) > 0 && e[0].file.Created
}

// Replaced reports whether the file was written whole. The Harness then tells its earlier lines
// but not how they ended, so [Edits.Undo] takes the new line ends.
func (e Edits) Replaced() bool {
	return slices.ContainsFunc(e, func(c fileCall) bool { return c.action == "write" })
}
