package bridge

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"

	"dsh-mcp/sidecar/internal/base/process"
	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/relay/relayfiles"
)

const (
	startHarness   = "Start the Harness with the dsh-mcp bundle (dsh --profile web); `dsh-mcp doctor` checks the whole chain."
	restartHarness = "Restart the Harness, to have Relay's files written again."
)

// outage is why Relay's route cannot be used, under Relay's name for the reason.
type outage struct{ reason, message, remediation string }

func (o *outage) Error() string { return o.message }

// relayFiles is what Relay's three files say at one moment. A file that cannot be used is nil.
type relayFiles struct {
	status     *relayfiles.Status
	descriptor *relayfiles.Descriptor
	token      string

	statusErr, descriptorErr, tokenErr error
}

func readRelayFiles(descriptorPath string) relayFiles {
	var files relayFiles
	status, err := relayfiles.ReadStatus(relayfiles.StatusPath(descriptorPath))
	if files.statusErr = err; err == nil {
		files.status = &status
	}
	descriptor, err := relayfiles.ReadDescriptor(descriptorPath)
	if err == nil {
		err = checkDescriptor(descriptorPath, descriptor)
	}
	if files.descriptorErr, files.tokenErr = err, os.ErrNotExist; err == nil {
		files.descriptor = &descriptor
		files.token, files.tokenErr = relayfiles.ReadToken(descriptor.TokenFilePath)
	}
	return files
}

func checkDescriptor(path string, descriptor relayfiles.Descriptor) error {
	for _, address := range []string{descriptor.MCPURL, descriptor.HostWebURL} {
		if parsed, err := url.Parse(address); err != nil || parsed.Scheme != "http" || parsed.User != nil || !config.IsLoopback(parsed.Hostname()) {
			return fmt.Errorf("%s has a URL that is not plain http on this machine", path)
		}
	}
	var secrets struct{ Token, Authorization any }
	if data, err := os.ReadFile(path); err == nil && json.Unmarshal(data, &secrets) == nil && (secrets.Token != nil || secrets.Authorization != nil) {
		return fmt.Errorf("%s must not hold a token; it belongs in tokenFilePath", path)
	}
	return nil
}

// target returns the route, or else the first reason not to send the token there.
func (f relayFiles) target() (link.Target, *outage) {
	if down := f.statusOutage(); down != nil {
		return link.Target{}, down
	}
	var down *outage
	switch status, descriptor := f.status, f.descriptor; {
	case errors.Is(f.descriptorErr, os.ErrNotExist):
		down = &outage{"DESCRIPTOR_MISSING", f.descriptorErr.Error(), startHarness}
	case f.descriptorErr != nil:
		down = &outage{"DESCRIPTOR_INVALID", f.descriptorErr.Error(), restartHarness}
	case status.AuthorityID != descriptor.AuthorityID, status.Mode != descriptor.Mode,
		status.OwnerEpoch == nil, *status.OwnerEpoch != descriptor.OwnerEpoch:
		down = &outage{"STALE_ENDPOINT_DESCRIPTOR", "the descriptor and the status file are of different owners", restartHarness}
	case status.OwnerPID != nil && process.Gone(*status.OwnerPID):
		down = &outage{"STALE_ENDPOINT_DESCRIPTOR", fmt.Sprintf("process %d, which wrote the descriptor, has ended", *status.OwnerPID), startHarness}
	case errors.Is(f.tokenErr, relayfiles.ErrInvalid):
		down = &outage{"TOKEN_INVALID", f.tokenErr.Error(), "Delete that file and restart the Harness."}
	case f.tokenErr != nil:
		down = &outage{"TOKEN_UNREADABLE", f.tokenErr.Error(), "Run the client as the user who runs the Harness, or restart the Harness."}
	default:
		return link.Target{URL: descriptor.MCPURL, Token: f.token}, nil
	}
	return link.Target{}, down
}

func (f relayFiles) statusOutage() *outage {
	switch {
	case errors.Is(f.statusErr, os.ErrNotExist):
		return &outage{"STATUS_MISSING", f.statusErr.Error(), startHarness}
	case f.statusErr != nil:
		return &outage{"STATUS_INVALID", f.statusErr.Error(), restartHarness}
	case f.status.State == relayfiles.Failed && f.status.LastError != nil:
		return &outage{"STATUS_FAILED", f.status.LastError.Message, f.status.LastError.Remediation}
	case f.status.State == relayfiles.Failed:
		return &outage{"STATUS_FAILED", "the route failed to start", startHarness}
	case f.status.State != relayfiles.Ready:
		return &outage{"STATUS_NOT_READY", "the route is " + f.status.State, startHarness}
	default:
		return nil
	}
}

var linkReasons = map[link.Cause]string{
	link.NotRunning: "REMOTE_UNAVAILABLE",
	link.Lost:       "REMOTE_UNAVAILABLE",
	link.NoRoute:    "POST_ROUTE_MISSING",
	link.Restarting: "REMOTE_DRAINING",
	link.BadToken:   "AUTHENTICATION_FAILED",
}

// outageOf returns nil if err is not a failure of the link, but the answer to one call.
func outageOf(err error) *outage {
	if down, ok := errors.AsType[*outage](err); ok {
		return down
	}
	if failure, ok := errors.AsType[*link.Error](err); ok {
		return &outage{linkReasons[failure.Cause], failure.Problem, cmp.Or(failure.Advice, "try again in a moment")}
	}
	return nil
}
