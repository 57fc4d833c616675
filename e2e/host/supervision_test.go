//go:build unix

package host

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/tidwall/gjson"

	dshmcp "dsh-mcp"
	"dsh-mcp/e2e/internal/rig"
)

func (s *standIn) replacement(t *testing.T, old gjson.Result) gjson.Result {
	t.Helper()
	next := s.await(t, "a new sidecar", func(state gjson.Result) bool { return state.Get("pid").Int() != old.Get("pid").Int() })
	rig.Expect(t, next, "activation.id", old.Get("activation.id").Str, "activation.secret", old.Get("activation.secret").Str)
	return next
}

func TestKilledAndHungSidecars(t *testing.T) {
	t.Parallel()
	s := probedStandIn(t)
	for _, fault := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		state := s.ready(t)
		plain, keptAlive, streaming := inFlight(t, s.remote, "wait"), inFlight(t, s.remote, "spaces"), inFlight(t, s.remote, "events")
		signal(t, state, fault)
		expectRetryable(t, <-plain)
		rig.Expect(t, (<-keptAlive).Result, "id", 7, "error.data.retryable", true)
		rig.Expect(t, (<-streaming).Result, "id", 7, "error.data.retryable", true)
		s.replacement(t, state)
		awaitExit(t, state)
	}
	s.awaitOutput(t, "stopped answering")
}

func TestBusyHarnessKillsNoSidecar(t *testing.T) {
	t.Parallel()
	s := probedStandIn(t)
	pid := s.ready(t).Get("pid").Int()
	s.control(t, "block", 6000)
	rig.Expect(t, s.ready(t), "pid", pid)
}

func TestSidecarsThatNeverServe(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ script, cause string }{
		"junk":          {"echo hello; exec yes", `printed "hello" for a handshake`},
		"wrong version": {"echo '1|99|unix|/nowhere|grpc|'; exec cat", "for a handshake"},
		"crash":         {"echo 'out of luck' >&2; exit 1", "status 1: out of luck"},
		"noisy crash":   {"head -c 5000000 /dev/zero | tr '\\0' x >&2; exit 2", "status 2"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bundle := probeBundle(t)
			setSidecar(t, bundle, test.script)
			s := startStandIn(t, newest, bundle, rig.Object{"path": "/custom"})
			s.url = s.base + "/custom"
			var reply rig.Reply
			rig.Await(t, "the cause", func() bool {
				reply = s.get(t, "state")
				expectRetryable(t, reply)
				return strings.Contains(reply.Get("error.message").Str, test.cause)
			})
			s.awaitOutput(t, "again in 1000 ms. To retry at once")
			setSidecar(t, bundle, probeScript(t))
			s.ready(t)
		})
	}
}

func TestRoutesFollowTheRow(t *testing.T) {
	t.Parallel()
	s := probedStandIn(t)
	isPage := func(r remote) func() bool {
		return func() bool { return strings.Contains(r.get(t, "state").Body, "<html>") }
	}
	rig.Expect(t, s.get(t, "route=/stand-in").Result, "@this", true)
	s.control(t, "reload", rig.Object{"fail": "the row is wrong"})
	s.awaitOutput(t, "status 1: the row is wrong")
	s.control(t, "reload", rig.Object{"path": "/moved"})
	moved := remote{s.base + "/moved"}
	moved.ready(t)
	rig.Await(t, "the old route to go", isPage(s.remote))
	s.control(t, "remove")
	rig.Await(t, "the last route to go", isPage(moved))
}

func TestSlowSidecarCostsBoundedMemory(t *testing.T) {
	t.Parallel()
	s := probedStandIn(t)
	live := s.create(t)
	s.get(t, "stall")
	if held := s.control(t, "flood", 120).Int(); held > 60<<20 {
		t.Errorf("the Harness holds %d MB after 120 MB of events", held>>20)
	}
	s.get(t, "resume")
	s.notice(t, live, `#(kind=="reset")#|1`)
	s.notice(t, live, `#(kind=="live")#|1`)
}

func TestSidecarProcess(t *testing.T) {
	t.Parallel()
	longTmp := filepath.Join(rig.TempDir(t), strings.Repeat("long", 30))
	rig.Must(t, os.Mkdir(longTmp, 0o700))
	s := probedStandIn(t, "DEEPSEEK_API_KEY=made-up", "DSH_RELAY_NOTE=carried", "TMPDIR="+longTmp)
	state := s.ready(t)
	rig.Expect(t, state, `environment.#(%"*made-up*")`, nil, `environment.#(%"*SECRET*")`, nil, "argv.#", 2, "activation.env", rig.Object{"DSH_RELAY_NOTE": "carried"})
	if _, dir, _ := strings.Cut(state.Get(`environment.#(%"PLUGIN_UNIX_SOCKET_DIR=*")`).Str, "="); dir == "" || exists(dir) {
		t.Errorf("the socket's directory %q is still there", dir)
	}

	// Ctrl-C reaches the whole process group, and the sidecar must live on to drain.
	waiting := inFlight(t, s.remote, "wait")
	rig.Must(t, syscall.Kill(-s.cmd.Process.Pid, syscall.SIGINT))
	if reply := <-waiting; reply.Status != http.StatusOK {
		t.Errorf("the call in flight got %d %q", reply.Status, reply.Body)
	}
	awaitExit(t, state)
}

func TestGoPluginHostNeedsTheSecret(t *testing.T) {
	t.Parallel()
	handshake := dshmcp.Handshake()
	cmd := exec.CommandContext(t.Context(), filepath.Join(probeBundle(t), "bin", "dsh-mcp"), "sidecar")
	cmd.Env = []string{"DSH_MCP_CHANNEL_SECRET=withheld", "PLUGIN_UNIX_SOCKET_DIR=" + rig.TempDir(t)}
	client := plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig:  plugin.HandshakeConfig{ProtocolVersion: handshake.ProtocolVersion, MagicCookieKey: handshake.CookieKey, MagicCookieValue: handshake.CookieValue},
		Plugins:          plugin.PluginSet{},
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		Cmd:              cmd, SkipHostEnv: true, Logger: hclog.NewNullLogger(),
	})
	defer client.Kill()
	connected, err := client.Client()
	rig.Must(t, err)
	if err := connected.Ping(); err == nil || !strings.Contains(err.Error(), "wrong channel secret") {
		t.Errorf("a ping without the secret gave %v", err)
	}
}
