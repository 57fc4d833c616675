package main

import (
	"strings"
	"testing"
)

func TestPlatformsOf(t *testing.T) {
	for line, want := range map[string]string{
		"":                           "linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64 windows-arm64",
		"darwin-arm64 linux-amd64":   "darwin-arm64 linux-amd64",
		"Linux-ARM64,windows-amd64,": "linux-arm64 windows-amd64",
	} {
		if got, err := platformsOf(strings.Fields(line)); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, %v", line, got, err)
		}
	}
	if _, err := platformsOf([]string{"linux-amd64", "linux-x64"}); err == nil || !strings.Contains(err.Error(), `"linux-x64": choose from linux-amd64`) {
		t.Errorf("an unknown platform: %v", err)
	}
}
