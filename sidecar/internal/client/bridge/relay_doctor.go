package bridge

import (
	"context"
	"errors"
	"os"

	"dsh-mcp/sidecar/internal/relay/relayfiles"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const doctorName = "doctor"

// proxyReport is the result of the proxy's own doctor.
type proxyReport struct {
	SchemaVersion  int                    `json:"schemaVersion"`
	OK             bool                   `json:"ok"`
	RelayVersion   string                 `json:"relayVersion"`
	Mode           string                 `json:"mode"`
	DescriptorFile string                 `json:"descriptorFile"`
	StatusFile     string                 `json:"statusFile"`
	Status         *relayfiles.Status     `json:"status"`
	Endpoint       *relayfiles.Descriptor `json:"endpoint"`
	TokenFile      struct {
		Exists   bool `json:"exists"`
		Readable bool `json:"readable"`
		Valid    bool `json:"valid"`
	} `json:"tokenFile"`
	Remote struct {
		Connected bool    `json:"connected"`
		LastError *string `json:"lastError"`
	} `json:"remote"`
	ErrorCode   *string `json:"errorCode"`
	Remediation *string `json:"remediation"`
}

func (r *relayRoute) doctorTool() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{Name: doctorName}, r.doctor)
}

func (r *relayRoute) doctor(ctx context.Context, _ *toolkit.Call, _ struct{}) (proxyReport, error) {
	files := readRelayFiles(r.Descriptor)
	report := proxyReport{
		SchemaVersion: 1, RelayVersion: relayfiles.ContractVersion, Mode: "stdio-proxy",
		DescriptorFile: r.Descriptor, StatusFile: relayfiles.StatusPath(r.Descriptor), Status: files.status, Endpoint: files.descriptor,
	}
	if report.Endpoint != nil {
		report.Endpoint.TokenFilePath = ""
	}
	report.TokenFile.Exists = !errors.Is(files.tokenErr, os.ErrNotExist)
	report.TokenFile.Valid = files.tokenErr == nil
	report.TokenFile.Readable = report.TokenFile.Valid || errors.Is(files.tokenErr, relayfiles.ErrInvalid)

	err := r.probe(ctx)
	down := outageOf(err)
	report.OK, report.Remote.Connected = err == nil, down == nil
	if err != nil {
		report.Remote.LastError = new(err.Error())
	}
	if down != nil {
		report.ErrorCode, report.Remediation = &down.reason, &down.remediation
	}
	return report, nil
}
