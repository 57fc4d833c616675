//go:build linux

// Package faults_test breaks things around the real Harness and the real sidecar, and checks that
// nothing is lost. It finds processes through /proc.
package faults_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

const (
	relayRoute = "/plugins/dsh-relay/mcp"
	relayToken = "a-made-up-token-for-the-route-in-the-fault-tests"

	readOnly       = "read-only"
	workspaceWrite = "workspace-write"
)

// steps runs subtests in order on one Harness, and stops at the first that fails.
func steps(t *testing.T) func(name string, body func(*testing.T)) {
	return func(name string, body func(*testing.T)) {
		t.Helper()
		if !t.Run(name, body) {
			t.FailNow()
		}
	}
}

func relayOf(client rig.Client) rig.Client { return client.At(relayRoute).WithToken(relayToken) }

func healthOf(t *testing.T, client rig.Client) gjson.Result {
	t.Helper()
	return client.At("/mcp/admin").Call(t, "health", nil).Result
}

type process struct {
	pid, parent int
	name        string
}

// processesIn returns the live processes that work in or under dir.
func processesIn(dir string) []process {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd") // the pattern is well formed
	var found []process
	for _, link := range links {
		// A process that has ended, a zombie too, has no directory.
		if cwd, _ := os.Readlink(link); !strings.HasPrefix(cwd+"/", dir+"/") {
			continue
		}
		stat, _ := os.ReadFile(filepath.Join(filepath.Dir(link), "stat"))
		head, rest, _ := strings.Cut(string(stat), " (")
		name, rest, _ := strings.Cut(rest, ") ")
		if fields := strings.Fields(rest); len(fields) > 1 {
			pid, _ := strconv.Atoi(head)
			parent, _ := strconv.Atoi(fields[1])
			found = append(found, process{pid: pid, parent: parent, name: name})
		}
	}
	return found
}

// sidecarOf waits until the Harness has a sidecar, which may still be starting.
func sidecarOf(t *testing.T, h *rig.Harness) (pid int) {
	t.Helper()
	rig.Await(t, "a sidecar", func() bool {
		for _, each := range processesIn(h.Cwd) {
			if each.parent == h.PID() && each.name == "dsh-mcp" {
				pid = each.pid
			}
		}
		return pid != 0
	})
	return pid
}

func signal(t *testing.T, pid int, signal syscall.Signal) {
	t.Helper()
	if err := syscall.Kill(pid, signal); err != nil && err != syscall.ESRCH {
		t.Fatal(err)
	}
}

func awaitExit(t *testing.T, h *rig.Harness, pid int) {
	t.Helper()
	rig.Await(t, "the sidecar to exit", func() bool {
		return !slices.ContainsFunc(processesIn(h.Cwd), func(each process) bool { return each.pid == pid })
	})
}

// socketsOf counts a process's open sockets.
func socketsOf(pid int) (count int) {
	links, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/fd/*") // the pattern is well formed
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.HasPrefix(target, "socket:") {
			count++
		}
	}
	return count
}
