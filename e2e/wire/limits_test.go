package wire_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

func TestTheBodyLimitIsExact(t *testing.T) {
	t.Parallel()
	h := shared(t)
	const limit = 8 << 20
	full := ping + strings.Repeat(" ", limit-len(ping))
	wantReply(t, h.MCP(t).Post(t, full), 200, `"result":{}`)
	wantReply(t, h.MCP(t).Post(t, full+" "), 413, "8388608 bytes", "maxBodyBytes")

	// This body states no length, and never ends.
	chunked := dial(t, h, nil)
	_, err := fmt.Fprintf(chunked, "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s \r\n",
		h.Endpoint(t).Get("token").Str, limit+1, full)
	rig.Must(t, err)
	chunked.want(t, 413, "maxBodyBytes")
}

func nested(levels int) string {
	return `{"id":1,"method":"ping","params":` + strings.Repeat("[", levels-1) + strings.Repeat("]", levels-1) + "}"
}

func TestTheNestingLimitIsExact(t *testing.T) {
	t.Parallel()
	h := shared(t)
	for _, client := range []rig.Client{h.MCP(t), relayClient(t, h)} {
		wantReply(t, client.Post(t, nested(128)), 200, `"result":{}`)
		wantReply(t, client.Post(t, nested(129)), 400, "limit of 128 levels")
		wantReply(t, client.Post(t, nested(100_000)), 400, "limit of 128 levels")
	}
}

// pngOf returns a valid image of that width, padded to at least that many bytes.
func pngOf(t *testing.T, width, size int) rig.Object {
	t.Helper()
	var file bytes.Buffer
	rig.Must(t, png.Encode(&file, image.NewGray(image.Rect(0, 0, width, 1))))
	file.Write(make([]byte, max(0, size-file.Len())))
	return rig.Object{"mediaType": "image/png", "data": base64.StdEncoding.EncodeToString(file.Bytes())}
}

func TestATaskPastALimitIsRefusedAndLeavesNothing(t *testing.T) {
	t.Parallel()
	h := shared(t)
	client, cwd := h.MCP(t), rig.TempDir(t)
	task := func(key string, value any) rig.Object {
		arguments := rig.Object{"prompt": "look", "cwd": cwd, "model": "deepseek-official/eye"}
		arguments[key] = value
		return arguments
	}
	images := func(count, width, size int) rig.Object {
		return task("images", slices.Repeat([]rig.Object{pngOf(t, width, size)}, count))
	}
	for want, arguments := range map[string]rig.Object{
		"4000001 characters, over the limit of 4000000":  task("prompt", strings.Repeat("x", 4_000_001)),
		"21 images, over the limit of 20":                images(21, 1, 0),
		"3670017 bytes, over the limit of 3670016":       images(1, 1, 3_670_017),
		"a side of 2001 pixels, over the limit of 2000":  images(1, 2001, 0),
		"bytes, over the limit of 65536":                 task("outputSchema", rig.Object{"description": strings.Repeat("x", 64<<10)}),
		"nested at most 128 deep":                        task("outputSchema", strings.Repeat(`{"not":`, 129)+"{}"+strings.Repeat("}", 129)),
		"idempotencyKey must have 1 to 128 characters, ": task("idempotencyKey", strings.Repeat("k", 129)),
	} {
		rig.Contains(t, client.Refused(t, "dsh_run_prompt", arguments), want)
	}
	sessions := func() int {
		return len(h.Page(t).Call(t, "session.list", rig.Object{}).Get(fmt.Sprintf("items.#(cwd==%q)#", cwd)).Array())
	}
	rig.Equal(t, sessions(), 0)

	run := client.Call(t, "dsh_run_prompt", images(20, 2000, 0))
	rig.Equal(t, run.Get("status").Str, "completed")
	rig.Equal(t, len(h.Model.Requests(run.Get("sessionId").Str)[0].Images), 20)
	rig.Equal(t, sessions(), 1)
}

type padding struct{}

func (padding) Read(p []byte) (int, error) { return copy(p, strings.Repeat("x", len(p))), nil }

func TestTheBridgeRefusesALinePastALimitAndGoesOn(t *testing.T) {
	t.Parallel()
	call := func(id int, arguments string) string {
		return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"dsh_status","arguments":%s`, id, arguments)
	}
	bridge := shared(t).Command(t, "stdio")
	stillOpen, closeInput := io.Pipe()
	bridge.Stdin = io.MultiReader(
		strings.NewReader(call(1, `{"x":"`)), io.LimitReader(padding{}, 144<<20), strings.NewReader("\"}}}\n"),
		strings.NewReader(call(2, nested(129))+"}}\n"+call(3, nested(20_000))+"}}\n"+call(4, "{}")+"}}\n"), stillOpen)
	replies := startLines(t, bridge, closeInput)
	byID := map[int64]gjson.Result{}
	for range 4 {
		reply := gjson.Parse(replies.next(t))
		byID[reply.Get("id").Int()] = reply
	}
	rig.Contains(t, byID[1].Get("error.message").Str, "limit of 150994944 bytes")
	rig.Contains(t, byID[2].Get("error.message").Str, "limit of 128 levels")
	rig.Contains(t, byID[3].Get("error.message").Str, "nested deeper")
	rig.Equal(t, byID[4].Get("result.structuredContent.server").Str, "dsh-mcp-server")
}
