// Package endpoint knows where the sidecar's files are, and reads and writes the one that tells
// clients how to reach it.
package endpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"

	"dsh-mcp/sidecar/internal/base/file"
)

// File is the content of an endpoint file. Times are ISO 8601.
type File struct {
	URL   string `json:"url"`
	Token string `json:"token"`
	Path  string `json:"path"`
	// PID is the Harness's.
	PID        int    `json:"pid"`
	Version    string `json:"version"`
	ServerName string `json:"serverName"`
	// InstanceID names the activation that wrote the file.
	InstanceID string `json:"instanceId"`
	StartedAt  string `json:"startedAt"`
	UpdatedAt  string `json:"updatedAt"`
	Profile    string `json:"profile,omitempty"`
	// StdioBridge is the bridge's Node launcher, StdioCommand its native argv.
	StdioBridge    string   `json:"stdioBridge"`
	StdioCommand   []string `json:"stdioCommand"`
	Tools          []string `json:"tools"`
	SidecarPID     int      `json:"sidecarPid"`
	SelfcheckToken string   `json:"selfcheckToken"`
}

// Write replaces the file at path, atomically and with mode 0600.
func Write(path string, content File) error { return file.WriteJSON(path, content) }

// Read returns the file at path. A missing one gives [os.ErrNotExist].
func Read(path string) (File, error) {
	data, err := file.ReadText(path)
	if err != nil {
		return File{}, err
	}
	var content File
	if err := json.Unmarshal(data, &content); err != nil {
		return File{}, fmt.Errorf("%s is not an endpoint file (%w); restart the Harness to have it written again", path, err)
	}
	return content, nil
}

// RemoveIfOwn removes the file at path unless another activation has written it since.
func RemoveIfOwn(path, instanceID string) error {
	current, err := Read(path)
	if err == nil && current.InstanceID == instanceID {
		err = os.Remove(path)
	}
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

// SessionPage returns the address that opens a session on the Harness's page.
func SessionPage(pageURL, sessionID string) string {
	return pageURL + "/?sessionId=" + url.QueryEscape(sessionID)
}
