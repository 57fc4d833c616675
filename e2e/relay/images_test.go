//go:build unix

package relay_test

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"math/rand/v2"
	"slices"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func text(words string) rig.Object { return rig.Object{"type": "text", "text": words} }

// pngOf returns an image part of noise, whose file has a little over a byte a pixel.
func pngOf(t *testing.T, width, height int) rig.Object {
	t.Helper()
	noise := image.NewGray(image.Rect(0, 0, width, height))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix) // It never fails.
	var file bytes.Buffer
	rig.Must(t, (&png.Encoder{CompressionLevel: png.NoCompression}).Encode(&file, noise))
	return rig.Object{"type": "image", "mediaType": "image/png", "data": base64.StdEncoding.EncodeToString(file.Bytes())}
}

// seeing is a request to the model that takes images.
func (u user) seeing(content ...rig.Object) rig.Object {
	return rig.Object{"workspace": u.dir, "provider": provider, "model": "eye", "content": content}
}

func wantImages(t *testing.T, h *rig.Harness, sessionID string, images ...rig.Object) {
	t.Helper()
	requests := h.Model.Requests(sessionID)
	if got := requests[len(requests)-1].Images; !slices.EqualFunc(got, images, func(url string, image rig.Object) bool {
		return url == "data:image/png;base64,"+image["data"].(string)
	}) {
		t.Errorf("the model got %.60q, want %d other images", got, len(images))
	}
}

func TestTextAndImagesKeepTheirOrder(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	// The large one takes the request past Relay's old body limit of 1 MiB.
	small, large := pngOf(t, 2, 3), pngOf(t, 1100, 1000)
	request := with(u.seeing(text("Before"), with(large, "name", "large.png"), text("between"), small), "idempotencyKey", "images")
	run := u.complete(t, "start_run", request)
	rig.Expect(t, run, "status", "succeeded", "task", "Before\nbetween", "taskImageCount", 2)
	rig.Expect(t, prompts(t, u.h, sessionOf(run))[0], "data.content.#.type", []string{"text", "image", "text", "image"}, "data.content.1.attachment.name", "large.png")
	wantImages(t, u.h, sessionOf(run), large, small)

	reply := of(run, "content", []rig.Object{small}, "idempotencyKey", "alone")
	rig.Expect(t, u.complete(t, "reply_run", reply), "status", "succeeded", "taskImageCount", 1)
	u.Call(t, "reply_run", reply)
	u.refuses(t, "OPERATION_CONFLICT", "reply_run", with(reply, "content", []rig.Object{pngOf(t, 3, 2)}))
	wantPrompts(t, u.h, sessionOf(run), 2)
}

func TestASteerCarriesImages(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	run, gate := u.hold(t, "provider", provider, "model", "eye")
	picture := pngOf(t, 4, 4)
	u.Call(t, "steer_run", of(run, "content", []rig.Object{text(model.Script(model.Say("Seen."))), picture}))
	gate.Release()
	rig.Contains(t, u.ended(t, run).Get("assistantText").Str, "Seen.")
	wantImages(t, u.h, sessionOf(run), picture)
}

func TestWrongImagesAreRefusedByName(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	good := pngOf(t, 2, 2)
	for _, c := range []struct {
		code, names string
		request     rig.Object
	}{
		{"LIMIT_EXCEEDED", "3670016 (the Harness's maxImageBytes)", u.seeing(with(good, "data", base64.StdEncoding.EncodeToString(make([]byte, 3670017))))},
		{"LIMIT_EXCEEDED", "2000 (the Harness's maxImageDimension)", u.seeing(pngOf(t, 2001, 1))},
		{"LIMIT_EXCEEDED", "20 (DSH_RELAY_MAX_IMAGES)", u.seeing(slices.Repeat([]rig.Object{good}, 21)...)},
		{"INVALID_ARGUMENT", "image 2 is not padded base64", u.seeing(good, with(good, "data", "data:image/png;base64,AAAA"))},
		{"INVALID_ARGUMENT", "is image/png", u.seeing(with(good, "mediaType", "image/gif"))},
		{"INVALID_ARGUMENT", "not a PNG", u.seeing(with(good, "data", "AAAA"))},
		{"INVALID_ARGUMENT", "takes mediaType and data", u.seeing(rig.Object{"type": "image"})},
		{"INVALID_ARGUMENT", "does not support image", with(u.seeing(good), "model", "deepseek-v4-pro")},
	} {
		rig.Contains(t, u.refuses(t, c.code, "start_run", c.request).Get("message").Str, c.names)
	}
	u.wantSessions(t, 0)
}

func TestAPromptThatTheHarnessRefusesIsAFailedRun(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	parent := u.complete(t, "start_run", u.task())
	reply := of(parent, "content", []rig.Object{pngOf(t, 2, 2)}, "permissionPreset", writing, "idempotencyKey", "blind")
	refused := u.Call(t, "reply_run", reply)
	rig.Expect(t, refused, "status", "failed", "promptAdmission", "rejected", "promptMessageId", nil)
	rig.Contains(t, refused.Get("error").Str, "does not support image")
	rig.Expect(t, u.Call(t, "reply_run", reply), "@this", refused.Value())
	rig.Expect(t, u.Call(t, "get_operation", rig.Object{"operationId": refused.Get("operationId").Str}), "operation.state", "failed", "operation.kind", "reply")
	wantPermission(t, u.h, sessionOf(parent), readOnly)
	wantPrompts(t, u.h, sessionOf(parent), 1)
}
