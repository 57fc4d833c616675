// Package relayfiles reads and writes the descriptor, status and token files through which
// Relay's stdio proxy, and ours, find the route.
package relayfiles

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/endpoint"
)

// The contract that these files and the tools keep.
const (
	PackageName     = "harness-relay-mcp"
	ContractVersion = "0.2.3"
)

// The states of a [Status].
const (
	Ready   = "ready"
	Failed  = "failed"
	Stopped = "stopped"
)

// ErrInvalid is in the chain of the error for a file that was read but is not what it should be.
var ErrInvalid = errors.New("invalid content")

// Descriptor says where the route is. It exists only while the route is served.
type Descriptor struct {
	SchemaVersion int    `json:"schemaVersion"`
	AuthorityID   string `json:"authorityId"`
	Mode          string `json:"mode"`
	MCPURL        string `json:"mcpUrl"`
	TokenFilePath string `json:"tokenFilePath,omitempty"`
	HostWebURL    string `json:"hostWebUrl"`
	OwnerEpoch    int    `json:"ownerEpoch"`
	UpdatedAt     string `json:"updatedAt"`
}

// Status says how the route is doing. Relay's proxy rejects a file with any other field.
type Status struct {
	SchemaVersion    int      `json:"schemaVersion"`
	State            string   `json:"state"`
	AuthorityID      string   `json:"authorityId"`
	Mode             string   `json:"mode"`
	InstanceID       string   `json:"instanceId"`
	OwnerPID         *int     `json:"ownerPid"`
	ProcessStartedAt *string  `json:"processStartedAt"`
	OwnerEpoch       *int     `json:"ownerEpoch"`
	HostIdentity     string   `json:"hostIdentity"`
	Profile          string   `json:"profile"`
	DSHHome          string   `json:"dshHome"`
	UpdatedAt        string   `json:"updatedAt"`
	LastError        *Failure `json:"lastError"`
}

// Failure is why the route is not served.
type Failure struct {
	Code        string `json:"code"`
	Message     string `json:"message"`
	Remediation string `json:"remediation"`
}

// Root returns the directory of one profile's files.
func Root(home, profile string) string {
	return filepath.Join(home, "plugins", "dsh-relay", endpoint.ProfileSegment(profile))
}

// DescriptorPath returns the descriptor's place in a [Root] or a configured state directory.
func DescriptorPath(dir string) string { return filepath.Join(dir, "relay-endpoint.json") }

// StatusPath returns the place of the status file that goes with a descriptor.
func StatusPath(descriptorPath string) string {
	return filepath.Join(filepath.Dir(descriptorPath), "relay-status.json")
}

// ReadDescriptor fails with [os.ErrNotExist] for a missing file and [ErrInvalid] for a wrong one.
func ReadDescriptor(path string) (Descriptor, error) {
	return read(path, func(d Descriptor) bool { return d.SchemaVersion == 1 && d.MCPURL != "" && d.TokenFilePath != "" })
}

// ReadStatus fails as [ReadDescriptor] does.
func ReadStatus(path string) (Status, error) {
	return read(path, func(s Status) bool { return s.SchemaVersion == 1 && s.State != "" })
}

// ReadToken fails as [ReadDescriptor] does.
func ReadToken(path string) (string, error) {
	data, err := file.ReadText(path)
	if err == nil && !config.GeneratedTokenForm.Match(data) {
		return "", fmt.Errorf("%s has %w: a token is 43 to 256 letters, digits, - and _", path, ErrInvalid)
	}
	return string(data), err
}

func read[T any](path string, complete func(T) bool) (T, error) {
	var value T
	data, err := file.ReadText(path)
	if err == nil && (json.Unmarshal(data, &value) != nil || !complete(value)) {
		err = fmt.Errorf("%s has %w", path, ErrInvalid)
	}
	return value, err
}

// StandaloneStatePath returns where Relay's standalone server kept its state, or "" if the user
// has no directory.
func StandaloneStatePath() string {
	user, _ := os.UserHomeDir()
	if dir := cmp.Or(os.Getenv("LOCALAPPDATA"), user); dir != "" {
		return filepath.Join(dir, "dsh-relay", stateName)
	}
	return ""
}

const stateName = "state.json"

func hostIdentity(port int) string { return "http://loopback:" + strconv.Itoa(port) }

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}
