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
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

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
	if slices.ContainsFunc(words, func(word string) bool { return !utf8.ValidString(word) }) {
		return "", usageErrorf("the task is not UTF-8; set the terminal to UTF-8")
	}
	// Among unquoted words, a dash in the middle is part of the sentence.
	dash := len(words) - 1
	if words[0] == "-" {
		dash = 0
	}
	if words[dash] != "-" {
		return strings.Join(words, " "), nil
	}
	text, err := readText(a.stdin, "stdin")
	if err != nil {
		return "", err
	}
	if text = strings.Trim(text, "\n"); strings.TrimSpace(text) == "" {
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
	schema, err := textOf(data, given)
	if err != nil {
		return "", err
	}
	if schema = strings.TrimSpace(schema); schema == "" {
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

func readText(r io.Reader, name string) (string, error) {
	data, err := readBounded(r, name)
	if err != nil {
		return "", err
	}
	return textOf(data, name)
}

// textOf reads bytes as an editor or PowerShell saved them, and refuses what it would have to garble.
func textOf(data []byte, name string) (string, error) {
	if bytes.HasPrefix(data, []byte{0xff, 0xfe}) || bytes.HasPrefix(data, []byte{0xfe, 0xff}) {
		// The decoder does not fail: it puts U+FFFD for what it cannot read.
		data, _ = unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Bytes(data)
		if bytes.ContainsRune(data, utf8.RuneError) {
			return "", usageErrorf("%s is damaged UTF-16; save it as UTF-8", name)
		}
	}
	text, number := strings.TrimPrefix(string(data), "\ufeff"), 0
	for line := range strings.Lines(text) {
		// UTF-16 without its mark would pass for UTF-8, but for its zeros.
		if number++; !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return "", usageErrorf("%s is not UTF-8 text (line %d); convert it, as with `iconv -f ENCODING -t UTF-8`", name, number)
		}
	}
	return strings.ReplaceAll(text, "\r\n", "\n"), nil
}
