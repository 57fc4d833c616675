package cli

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/endpoint"
)

// readTask joins the words of a task, with stdin in the place of a first or last "-", or
// of no words at all.
func (a *app) readTask(words []string) (string, error) {
	if len(words) == 0 {
		if isTerminal(a.stdin) {
			return "", usageErrorf("give the task as an argument, or on stdin")
		}
		words = []string{"-"}
	}
	// Among unquoted words, a dash in the middle is part of the sentence.
	dash := len(words) - 1
	if words[0] == "-" {
		dash = 0
	}
	if words[dash] != "-" {
		return strings.Join(words, " "), nil
	}
	piped, err := readBounded(a.stdin, "stdin")
	if err != nil {
		return "", err
	}
	text := strings.Trim(textOf(piped), "\n")
	if strings.TrimSpace(text) == "" {
		return "", usageErrorf("stdin is empty; give the task as an argument, or pipe it in")
	}
	parts := []string{strings.Join(words[:dash], " "), text, strings.Join(words[dash+1:], " ")}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n"), nil
}

// readSchema returns the text of a schema, given as itself or as a file. The endpoint judges it.
func readSchema(given string) (string, error) {
	if strings.HasPrefix(strings.TrimSpace(given), "{") {
		return given, nil
	}
	data, err := readFile(given)
	if err != nil {
		return "", usageErrorf("--output-schema: %v", err)
	}
	schema := strings.TrimSpace(textOf(data))
	if schema == "" {
		return "", usageErrorf("--output-schema: %s is empty", given)
	}
	return schema, nil
}

type image struct {
	MediaType string `json:"mediaType"`
	Data      []byte `json:"data"`
	Name      string `json:"name"`
}

func readImages(paths []string) ([]image, error) {
	images := make([]image, len(paths))
	for i, path := range paths {
		data, err := readFile(path)
		if err != nil {
			return nil, usageErrorf("--image: %v", err)
		}
		images[i] = image{MediaType: http.DetectContentType(data), Data: data, Name: filepath.Base(path)}
		if !strings.HasPrefix(images[i].MediaType, "image/") {
			return nil, usageErrorf("--image: %s is not an image, but %s", path, images[i].MediaType)
		}
	}
	return images, nil
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(endpoint.ExpandTilde(path))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return readBounded(file, path)
}

func readBounded(r io.Reader, name string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, link.MaxMessageBytes+1))
	if len(data) > link.MaxMessageBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB for a message", name, link.MaxMessageBytes>>20)
	}
	return data, err
}

// textOf reads bytes as an editor or PowerShell saved them.
func textOf(data []byte) string {
	// Neither decoder fails: each puts U+FFFD for what it cannot read.
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	return string(bytes.ReplaceAll(decoded, []byte("\r\n"), []byte("\n")))
}
