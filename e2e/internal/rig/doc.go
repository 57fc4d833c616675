// Package rig runs the real, pinned Harness in a throwaway home, with the scripted model behind it.
//
// A boot costs seconds, so tests share one Harness wherever they can:
//
//	func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }
//
//	var shared = rig.Shared(rig.Options{Config: rig.Object{"answerUserRequests": true}})
//
//	func TestCancel(t *testing.T) {
//		t.Parallel()
//		h := shared(t)
//		gate := h.Gate(t)
//		call := h.MCP(t).Go(t, "dsh_run_prompt", rig.Object{"prompt": model.Script(gate.Hold()), "cwd": t.TempDir()})
//		h.Page(t).Cancel(t, gate.Await(t))
//		if got := call.Wait(t).Get("status").Str; got != "cancelled" { ... }
//	}
//
// A test that restarts or reconfigures the Harness takes its own from [Start].
//
//   - [Harness] is the process, its home and its profile patch.
//   - [Client] is a raw MCP client over HTTP, and [Page] does what a person does on the Harness's page.
//   - [Harness.Run] and [Harness.Command] run the dsh-mcp binary. It is built with -race, and a race
//     report from it or from the sidecar fails the test that owns the Harness.
//   - [Await] waits for a condition. JSON comes back as gjson values: result.Get("pending.0.command").Str.
//   - [Program] gives the same to programs that are not tests.
//
// Methods take the calling test and fail it, so call them on that test's goroutine.
// Whatever the machine lacks is installed on first use; see package toolchain.
package rig
