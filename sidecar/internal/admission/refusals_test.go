package admission_test

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/admission"
	et "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fake"
)

func picture(side int) cordis.Part {
	var encoded bytes.Buffer
	_ = png.Encode(&encoded, image.NewGray(image.Rect(0, 0, side, 1))) // A buffer takes anything.
	return cordis.Part{Type: cordis.PartImage, MediaType: "image/png", Data: base64.StdEncoding.EncodeToString(encoded.Bytes())}
}

func modelNamed(name, effort string) *cordis.ModelChoice {
	return &cordis.ModelChoice{Provider: fake.Provider, Model: name, ReasoningEffort: effort}
}

func TestAWrongRequestCreatesNothing(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		type request = *admission.Request
		text := func(text string) func(request) { return func(r request) { r.Content[0].Text = text } }
		images := func(parts ...cordis.Part) func(request) {
			return func(r request) { r.Content, r.Model = append(r.Content, parts...), modelNamed(fake.ImageModel, "") }
		}
		misnamed := picture(1)
		misnamed.MediaType = "image/gif"
		for _, c := range []struct {
			change func(request)
			code   fault.Code
			words  string
		}{
			{text(" \n"), fault.Invalid, "blank"},
			{text(strings.Repeat("x", admission.MaxPromptChars+1)), fault.LimitExceeded, "put the material in a file"},
			{func(r request) { r.Cwd = "relative" }, fault.Invalid, "absolute"},
			{func(r request) { r.Cwd = filepath.Join(b.Cwd, "none") }, fault.Invalid, "does not exist"},
			{func(r request) { r.AgentPreset = "none" }, cordis.CodeAgentPresetNotFound, "standard"},
			{func(r request) { r.PermissionPreset = "readonly" }, fault.Invalid, "read-only"},
			{func(r request) { r.Model = modelNamed("none", "") }, cordis.CodeModelUnavailable, fake.OtherModel},
			{func(r request) { r.Model = modelNamed(fake.OtherModel, "none") }, cordis.CodeModelUnavailable, "high"},
			{func(r request) { r.SessionID = "none" }, cordis.CodeSessionNotFound, "was not found"},
			{func(r request) { r.Content = append(r.Content, picture(1)) }, fault.Invalid, "does not support image input"},
			{images(misnamed), fault.Invalid, "correct its mediaType"},
			{images(picture(2001)), fault.LimitExceeded, "maxImageDimension"},
			{images(slices.Repeat([]cordis.Part{picture(1)}, 21)...), fault.LimitExceeded, "21 images"},
			{images(cordis.Part{Type: cordis.PartImage, Data: "data:image/png;base64,AAAA"}), fault.Invalid, "no data: prefix"},
			{images(cordis.Part{Type: cordis.PartImage, Data: "AAAA"}), fault.Invalid, "convert it"},
		} {
			wrong := b.Task()
			c.change(wrong)
			b.Refused(wrong, c.code, c.words)
		}
		sessions, err := b.Harness.Connect().Sessions(b.T.Context())
		b.Must(err)
		et.Equal(b, len(sessions), 0)
		b.WantQuiet()

		right := b.Task()
		images(picture(2000))(right)
		et.Equal(b, b.Complete(right).ImageCount, 1)
	})
}

func TestAWrongDefaultModelIsNamed(t *testing.T) {
	et.Test(t, `{"defaultModel": "no/such"}`, func(b *et.Bench) {
		b.Refused(b.Task(), cordis.CodeModelUnavailable, "defaultModel", fake.DefaultModel)
		named := b.Task()
		named.Model = modelNamed(strings.ToUpper(fake.OtherModel), "MAX")
		et.Equal(b, b.Harness.Turns(b.Complete(named).SessionID)[0].Requests[0].Model, *modelNamed(fake.OtherModel, "max"))
	})
}

func TestASessionThatCannotBeContinued(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		first := b.Complete(b.Task(model.Subagent()))
		child := b.Next(first)
		child.SessionID = b.Harness.Turns("")[1].SessionID
		b.Refused(child, fault.WrongState, "continue its parent", first.SessionID)
		other := b.Next(first)
		other.AgentPreset = "minimal"
		b.Refused(other, fault.WrongState, `has agent preset "standard"`)
		elsewhere := b.Next(first)
		elsewhere.Workspace = &cordis.Workspace{Path: b.TempDir()}
		b.Refused(elsewhere, fault.Invalid, "not in workspace")

		busy := b.Start(b.Next(first, model.Sleep(time.Minute)))
		alone := b.Next(first)
		alone.Exclusive = true
		b.Refused(alone, fault.WrongState, busy.ID)
		time.Sleep(time.Hour)
		b.Harness.TypeOnPage(b.T, first.SessionID, model.Script(model.Sleep(time.Minute)))
		b.Refused(alone, fault.WrongState, "is running a turn")

		b.Must(os.RemoveAll(b.Cwd))
		b.Refused(b.Next(first), fault.WrongState, "no longer exists", b.Cwd)
	})
}

func TestAFullHouseRefusesAtTheDeadlineAndAfterARestart(t *testing.T) {
	et.Test(t, `{"maxConcurrentTurns": 1}`, func(b *et.Bench) {
		b.Start(b.Task(model.Sleep(time.Hour)))
		b.Restart()
		hasty := b.Task()
		hasty.Deadline = time.Now().Add(time.Minute)
		b.Refused(hasty, fault.Busy, "maxConcurrentTurns", "nothing was created")
		b.Complete(b.Task())
		et.Equal(b, len(b.Harness.Turns("")), 2)
	})
}

func TestTheNewestIdleSessionOfAWorkspaceIsReused(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		in := func(reuse bool, steps ...model.Step) *admission.Request {
			workspace, err := b.Browse.Register(b.T.Context(), cordis.Workspace{Path: b.Cwd})
			b.Must(err)
			request := b.Task(steps...)
			request.Workspace, request.ReuseIdle, request.Exclusive = &workspace, reuse, true
			return request
		}
		older, newer := b.Complete(in(true)), b.Complete(in(false))
		et.Equal(b, b.Start(in(true, model.Sleep(time.Hour))).SessionID, newer.SessionID)
		et.Equal(b, b.Start(in(true, model.Sleep(time.Hour))).SessionID, older.SessionID)
		et.Equal(b, b.Complete(in(true)).SessionReused, false)
	})
}
