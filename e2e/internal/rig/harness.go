package rig

import (
	"cmp"
	"crypto/rand"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"

	"dsh-mcp/internal/model"
)

// Options describes a Harness. The zero value is the web profile with [Bundle] installed.
type Options struct {
	// Bundles are directories, tarballs or git URLs for "dsh plugin add", in place of [Bundle].
	Bundles []string
	// NoBundle leaves the Harness stock.
	NoBundle bool
	// NoEndpoint makes a boot return without waiting for our endpoint file.
	NoEndpoint bool
	// Config is the config of our row.
	Config Object
	// Patch is more of the profile's cordis.patch.yml: YAML list items, such as [VisionModel].
	Patch string
	// Env adds to or replaces the Harness's environment, which inherits nothing but PATH.
	Env map[string]string
	// Profile names the profile, a copy of web; the default is "web".
	Profile string
	// UserHome is another Harness's UserHome, to share it.
	UserHome string
	// RealModel uses DeepSeek's API, with this process's DEEPSEEK_* variables, in place of the scripted model.
	RealModel bool
}

// Patches for Options.Patch. They replace the same row, so a Harness takes one.
const (
	// VisionModel adds the model "eye", which accepts images, to the stock two.
	VisionModel = `- id: llm-deepseek
  config:
    models: [{id: deepseek-v4-flash}, {id: deepseek-v4-pro}, {id: eye, inputModalities: [text, image]}]
`
	// QuickRetries makes a model's HTTP 500 end the turn after two short retries, not after 15 s.
	QuickRetries = `- id: llm-deepseek
  config:
    retryPolicy: {mode: normal, maxRetries: 2, backoff: {initialDelayMs: 1, maxDelayMs: 2}}
`
)

// Harness is one home and profile, and the process that runs on them.
// Methods that start, stop or reconfigure it must not run beside others.
type Harness struct {
	UserHome   string // $HOME
	Home       string // $DSH_HOME, which is UserHome/.dsh
	Profile    string
	ProfileDir string
	Cwd        string // the process's working directory, empty at first
	URL        string // http://127.0.0.1:PORT, set by each boot
	Model      *model.Server

	options Options
	scratch string
	env     map[string]string
	output  Buffer
	process *process
}

// Start is New and Boot.
func Start(t T, options Options) *Harness {
	t.Helper()
	h := New(t, options)
	h.Boot(t)
	return h
}

// New makes the home and installs the bundles, but does not boot. Everything goes when t ends.
func New(t T, options Options) *Harness {
	t.Helper()
	h := &Harness{options: options, scratch: TempDir(t), Profile: cmp.Or(options.Profile, "web"), Model: model.Start()}
	h.UserHome = cmp.Or(options.UserHome, filepath.Join(h.scratch, "home"))
	h.Home = filepath.Join(h.UserHome, ".dsh")
	h.ProfileDir = filepath.Join(h.Home, "profiles", h.Profile)
	h.Cwd = filepath.Join(h.scratch, "cwd")
	t.Cleanup(func() {
		h.Stop(t)
		h.Model.Close()
		h.reportRaces(t)
	})
	h.logOnFailure(t)
	Must(t, os.MkdirAll(h.Cwd, 0o755))
	h.env = h.environment(t)
	h.install(t)
	return h
}

func (h *Harness) environment(t T) map[string]string {
	tools := Tools(t)
	env := map[string]string{
		"PATH":                   tools.Path(),
		"HOME":                   h.UserHome,
		"DSH_HOME":               h.Home,
		"DSH_TELEMETRY_DISABLED": "1",
		"NODE_COMPILE_CACHE":     filepath.Join(tools.Cache, "node-compile"),
		// pnpm would otherwise ask the registry for news in every new home.
		"npm_config_update_notifier": "false",
		// The race runtime would otherwise sleep for a second at exit.
		"GORACE": "atexit_sleep_ms=0 log_path=" + filepath.Join(h.scratch, "race"),
	}
	if h.options.RealModel {
		for _, entry := range os.Environ() {
			if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "DEEPSEEK_") {
				env[name] = value
			}
		}
	} else {
		env["DEEPSEEK_API_KEY"] = "scripted"
		env["DEEPSEEK_BASE_URL"] = h.Model.URL
		env["DEEPSEEK_SEARCH_BASE_URL"] = h.Model.URL
	}
	maps.Copy(env, h.options.Env)
	return env
}

// Env returns the Harness's environment, in the form of exec.Cmd.Env.
func (h *Harness) Env() []string {
	var env []string
	for name, value := range h.env {
		env = append(env, name+"="+value)
	}
	return env
}

// Setenv changes the environment of later boots and commands.
func (h *Harness) Setenv(name, value string) { h.env[name] = value }

// StateDir is where the sidecar keeps this profile's databases and log.
func (h *Harness) StateDir() string { return filepath.Join(h.Home, "mcp", "profiles", h.Profile) }

// EndpointFile is the default path of the endpoint file.
func (h *Harness) EndpointFile() string { return filepath.Join(h.Home, "mcp", "dsh-mcp-endpoint.json") }

// Endpoint waits until the running Harness has published its endpoint, and returns this profile's copy of the file.
func (h *Harness) Endpoint(t T) gjson.Result {
	t.Helper()
	return h.AwaitEndpoint(t, func(gjson.Result) bool { return true })
}

// AwaitEndpoint is Endpoint for a file that satisfies want, such as one with a new instanceId or sidecarPid.
func (h *Harness) AwaitEndpoint(t T, want func(gjson.Result) bool) gjson.Result {
	t.Helper()
	var endpoint gjson.Result
	h.await(t, "the endpoint file", func() bool {
		data, _ := os.ReadFile(filepath.Join(h.StateDir(), "endpoint.json")) // absent until published
		endpoint = gjson.ParseBytes(data)
		return endpoint.Get("pid").Int() == int64(h.PID()) && want(endpoint)
	})
	return endpoint
}

// Gate is a gate of the scripted model that a test can wait at.
type Gate struct{ *model.Gate }

// Gate returns a new gate, which is released when t ends.
func (h *Harness) Gate(t T) Gate {
	gate := Gate{h.Model.Gate(rand.Text())}
	t.Cleanup(gate.Release)
	return gate
}

// Await waits until a turn has reached the gate, and returns its session id.
func (g Gate) Await(t T) string {
	t.Helper()
	return g.AwaitCount(t, 1)[0]
}

// AwaitCount waits until that many turns have reached the gate, and returns their session ids.
func (g Gate) AwaitCount(t T, count int) []string {
	t.Helper()
	Await(t, "the model to reach the gate", func() bool { return len(g.Arrived()) >= count })
	return g.Arrived()
}

func (h *Harness) logOnFailure(t T) {
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := os.ReadFile(filepath.Join(h.StateDir(), "sidecar.log")) // absent without a sidecar
			t.Logf("Harness output:\n%s\nsidecar.log:\n%s", tail(h.Output()), tail(string(log)))
		}
	})
}

func tail(text string) string { return text[max(0, len(text)-4000):] }

func (h *Harness) reportRaces(t T) {
	reports, err := filepath.Glob(filepath.Join(h.scratch, "race.*"))
	Must(t, err)
	for _, report := range reports {
		t.Errorf("data race in dsh-mcp:\n%s", ReadFile(t, report))
	}
	if _, report, found := strings.Cut(h.Output(), "WARNING: DATA RACE"); found {
		t.Errorf("data race in the sidecar:%s", report)
	}
}
