//go:build unix

package dshtools

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/config"
)

func TestImagesByPath(t *testing.T) {
	const gif = "GIF89a"
	top := t.TempDir()
	project := filepath.Join(top, "project")
	write := func(name, content string) error {
		return os.WriteFile(filepath.Join(top, name), []byte(content), 0o600)
	}
	if err := errors.Join(
		os.Mkdir(project, 0o755), write("project/a.png", gif), write("outside.gif", gif), write("project/notes", "text"), write("project/big", gif+"12345"),
		os.Symlink(top+"/outside.gif", project+"/out"), os.Symlink(project+"/a.png", project+"/in"), syscall.Mkfifo(project+"/pipe", 0o600),
	); err != nil {
		t.Fatal(err)
	}
	settings, _ := config.Parse([]byte(`{}`), map[string]string{"DSH_RELAY_MAX_IMAGE_BYTES": "10", "DSH_RELAY_MAX_IMAGES": "2"})
	set := tools{Options: Options{Config: &settings}}
	limited := &access.Limits{Roots: []string{filepath.Join(top, "gone"), project}}
	for _, c := range []struct {
		limits *access.Limits
		images []image
		want   string
	}{
		{nil, []image{{Path: "a.png"}}, "a.png image/gif R0lGODlh"},
		{nil, []image{{Path: top + "/outside.gif"}}, "outside.gif image/gif R0lGODlh"},
		{limited, []image{{Path: "in"}}, "in image/gif R0lGODlh"},
		{limited, []image{{Path: "../outside.gif"}}, "inside this token's roots"},
		{limited, []image{{Path: "../absent.gif"}}, "inside this token's roots"},
		{limited, []image{{Path: "out"}}, "inside this token's roots"},
		{nil, []image{{Path: "absent"}}, "no such file"},
		{nil, []image{{Path: "notes"}}, "is not a PNG"},
		{nil, []image{{Path: "pipe"}}, "is not a file"},
		{limited, []image{{Path: "pipe"}}, "is not a file"},
		{nil, []image{{Path: "big"}}, "over the limit of 10 bytes"},
		{nil, []image{{Path: "in"}, {Path: "in"}, {Path: "in"}}, "3 images, over the limit of 2"},
		{nil, []image{{Path: "in", Part: cordis.Part{Data: "x"}}}, "images[0] needs either"},
		{nil, []image{{Part: cordis.Part{Data: "x"}}}, "images[0] needs either"},
	} {
		parts, err := set.imageParts(access.Caller{Limits: c.limits}, project, c.images)
		var got string
		if err != nil {
			got = err.Error()
		} else {
			got = parts[0].Name + " " + parts[0].MediaType + " " + parts[0].Data
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s, want %s", c.images, got, c.want)
		}
	}
}
