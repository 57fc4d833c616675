package admission

import (
	"bytes"
	"context"
	"encoding/base64"
	"image"
	_ "image/gif"  // Registers the format.
	_ "image/jpeg" // Registers the format.
	_ "image/png"  // Registers the format.
	"strings"

	_ "golang.org/x/image/webp" // Registers the format.

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/fault"
)

// MaxPromptChars is the length past which a prompt's text is refused.
const MaxPromptChars = 4_000_000

// TextOf joins a prompt's text parts by line, and counts its images.
func TextOf(content []cordis.Part) (text string, images int) {
	var texts []string
	for _, part := range content {
		if part.Type == cordis.PartImage {
			images++
		} else {
			texts = append(texts, part.Text)
		}
	}
	return strings.Join(texts, "\n"), images
}

// checkContent refuses what the Harness would refuse only after a session was made for it.
func (a *Admitter) checkContent(ctx context.Context, content []cordis.Part) error {
	text, images := TextOf(content)
	if length := textcut.Len(text); length > MaxPromptChars {
		return fault.New(fault.LimitExceeded, "the prompt has %d characters, over the limit of %d; "+
			"put the material in a file and name the file", length, MaxPromptChars)
	}
	if images == 0 {
		if strings.TrimSpace(text) == "" {
			return fault.New(fault.Invalid, "the prompt is blank; say what the agent should do")
		}
		return nil
	}
	harness, err := a.Host.Describe(ctx)
	if err != nil {
		return err
	}
	return a.checkImages(content, images, harness.Images)
}

// bound is the lower of our limit and the Harness's.
type bound struct {
	most int64
	name string
}

func lower(ours int64, setting string, harness int64, theirs string) bound {
	if harness > 0 && (ours == 0 || harness < ours) {
		return bound{harness, "the Harness's " + theirs}
	}
	return bound{ours, setting}
}

func (b bound) check(amount int64, format string, args ...any) error {
	if b.most == 0 || amount <= b.most {
		return nil
	}
	return fault.New(fault.LimitExceeded, format+", over the limit of %d (%s); send fewer or smaller images",
		append(args, amount, b.most, b.name)...)
}

func (a *Admitter) checkImages(content []cordis.Part, count int, harness cordis.ImageLimits) error {
	ours := a.Config
	number := lower(int64(ours.MaxImages), "DSH_RELAY_MAX_IMAGES", int64(harness.MaxImagesPerMessage), "maxImagesPerMessage")
	each := lower(ours.MaxImageBytes, "DSH_RELAY_MAX_IMAGE_BYTES", harness.MaxImageBytes, "maxImageBytes")
	all := lower(ours.MaxPromptImageBytes, "DSH_RELAY_MAX_MESSAGE_IMAGE_BYTES", harness.MaxMessageImageBytes, "maxMessageImageBytes")
	side := lower(0, "", int64(harness.MaxImageDimension), "maxImageDimension")
	if err := number.check(int64(count), "the prompt has %d images"); err != nil {
		return err
	}
	var total int64
	nth := 0
	for _, part := range content {
		if part.Type != cordis.PartImage {
			continue
		}
		nth++
		data, err := base64.StdEncoding.Strict().DecodeString(part.Data)
		if err != nil || len(part.Data) != base64.StdEncoding.EncodedLen(len(data)) {
			return fault.New(fault.Invalid, "image %d is not padded base64 on one line; encode the file's bytes, "+
				"with no data: prefix", nth)
		}
		total += int64(len(data))
		if err := each.check(int64(len(data)), "image %d has %d bytes", nth); err != nil {
			return err
		}
		size, format, err := image.DecodeConfig(bytes.NewReader(data))
		if err != nil {
			return fault.New(fault.Invalid, "image %d is not a PNG, JPEG, WebP or GIF (%v); convert it", nth, err)
		}
		if actual := "image/" + format; actual != part.MediaType {
			return fault.New(fault.Invalid, "image %d is %s, not %q; correct its mediaType", nth, actual, part.MediaType)
		}
		if err := side.check(int64(max(size.Width, size.Height)), "image %d has a side of %d pixels", nth); err != nil {
			return err
		}
	}
	return all.check(total, "the images have %d bytes in all")
}
