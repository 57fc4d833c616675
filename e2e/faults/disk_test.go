//go:build linux

package faults_test

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

const (
	diskToken = "a-made-up-token"
	// ownMounts is set in the copy of the test that has a mount namespace of its own.
	ownMounts = "DSH_MCP_TEST_OWN_MOUNTS"
)

// rerunWithOwnMounts runs the test where it may mount, with no effect outside. Modes would not
// do: they do not stop root.
func rerunWithOwnMounts(t *testing.T) {
	rig.SkipIfShort(t)
	var output strings.Builder
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), ownMounts+"=1"), &output, &output
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if err := cmd.Start(); err != nil {
		t.Skipf("this needs user namespaces: %v", err)
	}
	switch err := cmd.Wait(); {
	case err != nil:
		t.Errorf("%v\n%s", err, &output)
	case strings.Contains(output.String(), "--- SKIP"):
		t.Skip(&output)
	}
}

// disk is a subject whose state directory is a small file system. It cannot count on endpoint files.
type disk struct {
	*subject
	client rig.Client
}

func TestDiskFaults(t *testing.T) {
	t.Parallel()
	if os.Getenv(ownMounts) == "" {
		rerunWithOwnMounts(t)
		return
	}
	d := &disk{subject: &subject{workspace: rig.TempDir(t)}}
	d.Harness = rig.New(t, rig.Options{Config: with(d.config(), "token", diskToken)})
	rig.Must(t, os.MkdirAll(d.StateDir(), 0o700))
	if err := syscall.Mount("tmpfs", d.StateDir(), "tmpfs", 0, "size=16m,mode=0700"); err != nil {
		t.Skipf("this needs to mount a tmpfs: %v", err)
	}
	t.Cleanup(func() { d.unmount(t) })
	d.Boot(t)
	d.client = d.MCP(t)

	step := steps(t)
	step("full under the sidecar", func(t *testing.T) { d.test(t, "full", d.fill) })
	step("full after a crash", func(t *testing.T) { d.test(t, "full-crash", d.afterCrash(d.fill)) })
	step("full after a stop", func(t *testing.T) { d.test(t, "full-stop", d.afterStop(d.fill)) })
	step("read-only after a crash", func(t *testing.T) { d.test(t, "ro-crash", d.afterCrash(d.protect)) })
	step("read-only after a stop", func(t *testing.T) { d.test(t, "ro-stop", d.afterStop(d.protect)) })
}

// diskFault spoils the disk, and returns the way to mend it.
type diskFault func(*testing.T) (mend func())

func (d *disk) fill(t *testing.T) func() {
	filler := filepath.Join(d.StateDir(), "filler")
	if err := os.WriteFile(filler, make([]byte, 16<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	return func() { rig.Must(t, os.Remove(filler)) }
}

// protect spares the files that are open already, so only the next sidecar meets it.
func (d *disk) protect(t *testing.T) func() {
	rig.Must(t, syscall.Mount(d.StateDir(), d.StateDir(), "", syscall.MS_BIND, ""))
	rig.Must(t, syscall.Mount("", d.StateDir(), "", syscall.MS_BIND|syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	return func() { d.unmount(t) }
}

func (d *disk) unmount(t *testing.T) { rig.Must(t, syscall.Unmount(d.StateDir(), syscall.MNT_DETACH)) }

func (d *disk) afterCrash(fault diskFault) diskFault {
	return func(t *testing.T) func() {
		pid := sidecarOf(t, d.Harness)
		signal(t, pid, syscall.SIGSTOP)
		mend := fault(t)
		signal(t, pid, syscall.SIGKILL)
		d.awaitConfig(t)
		return mend
	}
}

// afterStop sends the sidecar to another home meanwhile, so that it has closed the store.
func (d *disk) afterStop(fault diskFault) diskFault {
	return func(t *testing.T) func() {
		d.WriteConfig(t, with(with(d.config(), "token", diskToken), "dshHome", t.TempDir()))
		d.awaitConfig(t)
		mend := fault(t)
		d.WriteConfig(t, with(d.config(), "token", diskToken))
		d.awaitConfig(t)
		return func() {
			mend()
			rig.Expect(t, d.Endpoint(t), "token", diskToken)
		}
	}
}

// awaitConfig waits for a sidecar that has the latest config.
func (d *disk) awaitConfig(t *testing.T) {
	t.Helper()
	rig.Await(t, "the sidecar", func() bool {
		reply := <-begin(d.client, "dsh_status", rig.Object{})
		return reply.Status == http.StatusOK && reply.Get("result.structuredContent.maxConcurrentTurns").Int() == int64(100+d.reloads)
	})
}

func (d *disk) test(t *testing.T, key string, fault diskFault) {
	client, relay, gate, never := d.client, relayOf(d.client), d.Gate(t), d.Gate(t)
	ended := client.Call(t, "dsh_run_prompt", d.task(key+"-ended", model.Say("long ago")))
	raised, sessionID := d.raise(t, relay, gate)
	unwanted := rig.Object{"runId": relay.Call(t, "start_run", rig.Object{"workspace": d.workspace, "task": model.Script(never.Hold())}).Get("runId").Str}
	never.Await(t)

	mend := fault(t)
	task := d.task(key+"-new", model.Say("at last"))
	rig.Contains(t, client.Refused(t, "dsh_run_prompt", task), "runs.db", "free some disk space or make the file writable")
	rig.Expect(t, healthOf(t, client), "store.ok", false)
	rig.Expect(t, client.Call(t, "dsh_wait_session", idsOf(ended)), "text", "long ago")
	relay.Call(t, "cancel_run", unwanted)
	gate.Release()
	wantEnds := func() {
		rig.Expect(t, relay.Call(t, "wait_run", unwanted), "status", "cancelled")
		rig.Expect(t, relay.Call(t, "wait_run", raised), "status", "succeeded", "assistantText", "raised")
	}
	wantEnds()
	d.wantPermission(t, sessionID, readOnly)

	mend()
	rig.Await(t, "the outcomes to be stored", func() bool {
		store := healthOf(t, client).Get("store")
		return store.Get("ok").Bool() && store.Get("openLeases").Int() == 0
	})
	rig.Expect(t, client.Call(t, "dsh_run_prompt", task), "status", "completed", "text", "at last")
	wantEnds()
	if sent := len(readLogs(t, d.Harness).Messages[key+"-new"]); sent != 1 {
		t.Errorf("the refused prompt is in the logs %d times", sent)
	}
}
