package dshtools

import (
	"cmp"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/endpoint"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

// image has either Path, or Data and MediaType.
type image struct {
	cordis.Part
	Path string `json:"path,omitempty"`
}

func imagesParam() toolkit.Param {
	return toolkit.List("images", "Images that follow the prompt: each a path, or data and mediaType.", toolkit.Object("", "",
		toolkit.String("path", ""),
		toolkit.Enum("mediaType", "", "image/png", "image/jpeg", "image/webp", "image/gif").Strict(),
		toolkit.String("data", "Base64."),
		toolkit.String("name", ""),
	))
}

// imageParts reads the images that are given by path. A relative one starts from dir.
func (t *tools) imageParts(caller access.Caller, dir string, images []image) ([]cordis.Part, error) {
	limits := t.Config
	parts, total := make([]cordis.Part, len(images)), int64(0)
	for i, given := range images {
		parts[i], parts[i].Type = given.Part, cordis.PartImage
		switch {
		case (given.Path == "") == (given.Data == ""), given.Path == "" && given.MediaType == "":
			return nil, fault.New(fault.Invalid, "images[%d] needs either path, or data and mediaType", i)
		case given.Path == "":
			continue
		case len(images) > limits.MaxImages:
			return nil, fault.New(fault.LimitExceeded, "the prompt has %d images, over the limit of %d; send fewer", len(images), limits.MaxImages)
		}
		data, err := readImage(caller, dir, given.Path, min(limits.MaxImageBytes, limits.MaxPromptImageBytes-total))
		if err != nil {
			return nil, err
		}
		total += int64(len(data))
		parts[i].Data, parts[i].MediaType = base64.StdEncoding.EncodeToString(data), http.DetectContentType(data)
		parts[i].Name = cmp.Or(given.Name, filepath.Base(given.Path))
	}
	return parts, nil
}

func readImage(caller access.Caller, dir, given string, limit int64) ([]byte, error) {
	path := endpoint.ExpandTilde(given)
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	if !filepath.IsAbs(path) {
		return nil, fault.New(fault.Invalid, "image %q is not an absolute path; give the file's full path", given)
	}
	opened, err := openWithin(caller.Limits, path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = opened.Close() }()
	if info, err := opened.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fault.New(fault.Invalid, "image %q is not a file; give the path of one image", given)
	}
	data, err := io.ReadAll(io.LimitReader(opened, limit+1))
	switch {
	case err != nil:
		return nil, fault.New(fault.Invalid, "image %q cannot be read: %v", given, err)
	case int64(len(data)) > limit:
		return nil, fault.New(fault.LimitExceeded, "image %q is over the limit of %d bytes; send fewer or smaller images", given, limit)
	case !strings.HasPrefix(http.DetectContentType(data), "image/"):
		return nil, fault.New(fault.Invalid, "image %q is not a PNG, JPEG, WebP or GIF; convert it", given)
	}
	return data, nil
}

// openWithin opens a file inside a token's roots, if it has any, and tells nothing of one outside them.
func openWithin(limits *access.Limits, path string) (*os.File, error) {
	// Opening a pipe would otherwise wait for its writer.
	const flags = os.O_RDONLY | syscall.O_NONBLOCK
	if limits == nil || len(limits.Roots) == 0 {
		opened, err := os.OpenFile(path, flags, 0)
		if cause, ok := errors.AsType[*fs.PathError](err); ok {
			return nil, fault.New(fault.Invalid, "image %q cannot be read: %v; check the path", path, cause.Err)
		}
		return opened, err
	}
	resolved, _ := file.Resolve(path)
	for _, dir := range limits.Roots {
		// The root refuses a path that leads out of it, also through a link that was made just now.
		if dir, err := file.Resolve(dir); err == nil {
			if root, err := os.OpenRoot(dir); err == nil {
				relative, _ := filepath.Rel(dir, resolved)
				opened, err := root.OpenFile(relative, flags, 0)
				if _ = root.Close(); err == nil {
					return opened, nil
				}
			}
		}
	}
	return nil, fault.New(fault.Forbidden, "there is no image %q inside this token's roots (%s); copy it there, or send its data",
		path, strings.Join(limits.Roots, ", "))
}
