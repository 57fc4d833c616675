// Package sidecartest lets the tests in e2e reach the in-memory Harness, which is internal to sidecar.
package sidecartest

import (
	"testing"

	"dsh-mcp/sidecar/internal/harness/fake"
)

// NewHarness is [fake.New].
func NewHarness(t testing.TB) *fake.Harness { return fake.New(t) }
