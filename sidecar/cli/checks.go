package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	dshmcp "dsh-mcp"
	"dsh-mcp/cordis/patch"
	"dsh-mcp/sidecar/internal/client"
	"dsh-mcp/sidecar/internal/clientconfig"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/endpoint"
)

const (
	probeLimit   = 10 * time.Second
	configRemedy = "Correct it with `dsh-mcp config set` or `dsh-mcp config unset`."
)

// liveChecks are the links of the chain in order. A broken one hides those after it.
var liveChecks = []string{"endpoint", "sidecar", "token", "call", "harness", "config", "store", "index"}

// examination gathers the doctor's findings.
type examination struct {
	*app
	where    *client.Locator
	profile  string
	findings []finding
}

func (a *app) examine(ctx context.Context) []finding {
	ctx, cancel := context.WithTimeoutCause(ctx, probeLimit, fmt.Errorf("no answer within %s", probeLimit))
	defer cancel()
	e := &examination{app: a, where: a.locator()}
	e.profile = cmp.Or(e.where.Profile, endpoint.DefaultProfile)
	e.checkBundle()
	if e.checkEndpointFile() && e.checkCall(ctx) {
		e.checkHealth(ctx)
	}
	for _, check := range liveChecks {
		if !slices.ContainsFunc(e.findings, func(f finding) bool { return f.Check == check }) {
			e.add(check, skip, "not checked", "")
		}
	}
	e.checkClients()
	return e.findings
}

func (e *examination) add(check string, status verdict, summary, remedy string) {
	e.findings = append(e.findings, finding{check, status, summary, remedy})
}

func (e *examination) logPath() string {
	return filepath.Join(endpoint.StateDir(e.where.Home, e.profile), "sidecar.log")
}

func (e *examination) checkBundle() {
	profiles, err := patch.ProfilesWith(e.where.Home, dshmcp.Name())
	if e.where.Profile != "" {
		profiles = slices.DeleteFunc(profiles, func(name string) bool { return name != e.where.Profile })
	}
	switch {
	case len(profiles) > 0:
		e.profile = profiles[0]
		e.add("bundle", pass, fmt.Sprintf("installed in profile %s of %s", strings.Join(profiles, ", "), e.where.Home), "")
	case e.where.URL != "" || e.where.File != "":
		e.add("bundle", skip, "the endpoint was given, and may belong to another home", "")
	case err != nil:
		e.add("bundle", fail, err.Error(), "Repair that file, or install the bundle again.")
	default:
		e.add("bundle", fail, fmt.Sprintf("%s is not in profile %s of %s", dshmcp.Name(), e.profile, e.where.Home), fmt.Sprintf(
			"Run `dsh plugin --profile %s add PACKAGE.tgz`, or name the Harness's home with --dsh-home.", shellescape.Quote(e.profile)))
	}
}

func (e *examination) checkEndpointFile() (usable bool) {
	if e.where.URL != "" && e.where.Token != "" {
		e.add("endpoint", skip, "the URL and the token were given, so no file is read", "")
		return true
	}
	file, path, err := e.where.Find()
	if err != nil {
		e.add("endpoint", fail, client.Problem(err), fmt.Sprintf(
			"Start the Harness: `dsh --profile %s`. If it is running, read its stderr and %s.", shellescape.Quote(e.profile), e.logPath()))
		return false
	}
	e.profile = cmp.Or(file.Profile, e.profile)
	private := true
	for _, held := range slices.Compact([]string{path, endpoint.ProfilePath(e.where.Home, e.profile)}) {
		// Windows has no such modes.
		if info, err := os.Stat(held); err == nil && runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
			private = false
			e.add("endpoint", fail, fmt.Sprintf("%s holds the token, but its mode %04o lets others at it", held, info.Mode().Perm()),
				fmt.Sprintf("Run `chmod 600 %s`, then `%s`.", shellescape.Quote(held), e.commandLine("token", "rotate")))
		}
	}
	if private {
		e.add("endpoint", pass, fmt.Sprintf("%s, from %s", cmp.Or(e.where.URL, file.URL), path), "")
	}
	return true
}

// checkCall makes one real call. How it fails tells which link is broken.
func (e *examination) checkCall(ctx context.Context) (works bool) {
	status, err := call[struct {
		DSHVersion string
		ToolNames  []string
	}](ctx, e.client(), client.Call{Tool: "dsh_status"})
	var cause client.Cause
	if failure, ok := errors.AsType[*client.LinkError](err); ok {
		cause = failure.Cause
	}
	switch refusal, refused := errors.AsType[*client.RefusalError](err); {
	case refused && refusal.Kind() == client.KindMisconfigured:
		e.add("config", fail, refusal.Message, configRemedy)
	case cause == client.BadToken:
		e.add("sidecar", pass, "answers", "")
		remedy := "Restart the Harness, to have the endpoint file written again."
		if e.where.Token != "" {
			remedy = "Correct or unset DSH_MCP_TOKEN."
		}
		e.add("token", fail, client.Problem(err), remedy)
	case cause != 0 || ctx.Err() != nil:
		e.add("sidecar", fail, client.Problem(err), fmt.Sprintf("Read the Harness's stderr and %s, then restart the Harness.", e.logPath()))
	case err != nil:
		e.add("call", fail, "dsh_status: "+err.Error(), fmt.Sprintf("If that does not name the way out, read %s.", e.logPath()))
	default:
		if version := status.value.DSHVersion; version == dshmcp.Version() {
			e.add("sidecar", pass, "version "+version, "")
		} else {
			e.add("sidecar", hint, fmt.Sprintf("version %s, but this command is %s", version, dshmcp.Version()),
				"Restart the Harness after an upgrade, and use the dsh-mcp of the installed bundle.")
		}
		e.add("token", pass, "accepted", "")
		e.add("call", pass, fmt.Sprintf("dsh_status answered; %d tools", len(status.value.ToolNames)), "")
	}
	return err == nil
}

type health struct {
	Line, HarnessVersion string
	MissingServices      []string
	ConfigProblems       []config.Problem
	Store                struct {
		Path, Error, Warning string
		OK                   bool
		Runs                 int
	}
	Index struct {
		Indexed           bool
		Sessions, Waiting int
	}
}

func (e *examination) checkHealth(ctx context.Context) {
	r, err := call[health](ctx, e.client().Admin(), client.Call{Tool: "health"})
	if failure, ok := errors.AsType[*client.LinkError](err); ok && failure.Cause == client.BadToken {
		e.add("harness", skip, "only the main token may see the rest", "")
		return
	} else if err != nil {
		e.add("harness", fail, client.Problem(err), fmt.Sprintf("Read %s, then restart the Harness.", e.logPath()))
		return
	}
	h := r.value

	harness := strings.TrimSpace(fmt.Sprintf("line %s %s", h.Line, h.HarnessVersion))
	if len(h.MissingServices) == 0 {
		e.add("harness", pass, harness+", with every service", "")
	} else {
		e.add("harness", fail, harness+" lacks "+strings.Join(h.MissingServices, ", "),
			"Enable the plugins that provide them in the profile. Until then, only the tools that need them fail.")
	}

	if len(h.ConfigProblems) == 0 {
		e.add("config", pass, "every setting is understood", "")
	}
	for _, problem := range h.ConfigProblems {
		status := hint
		if problem.Fatal {
			status = fail
		}
		e.add("config", status, problem.Message, configRemedy)
	}

	switch store := h.Store; {
	case !store.OK:
		e.add("store", fail, store.Error, fmt.Sprintf("Make sure that %s can be written and its disk has room, then restart the Harness.", store.Path))
	case store.Warning != "":
		e.add("store", hint, store.Warning, "")
	default:
		e.add("store", pass, fmt.Sprintf("%d runs in %s", store.Runs, store.Path), "")
	}

	if h.Index.Indexed {
		e.add("index", pass, fmt.Sprintf("%d sessions, %d waiting", h.Index.Sessions, h.Index.Waiting), "")
	} else {
		e.add("index", hint, "no search index, so a search scans the Harness's logs", "")
	}
}

func (e *examination) checkClients() {
	var entries []clientconfig.Finding
	if here, err := clientconfig.Here(); err == nil {
		entries = clientconfig.Inspect(here)
	}
	for _, entry := range entries {
		switch {
		case entry.Entry == "":
			// It need not have anything to do with us.
			e.add("client", hint, entry.Client+": "+entry.Problem, "")
		case entry.Problem != "":
			e.add("client", fail, fmt.Sprintf("%s: %s in %s", entry.Client, entry.Entry, entry.Path), entry.Problem)
		default:
			e.add("client", pass, fmt.Sprintf("%s: %s in %s", entry.Client, entry.Entry, entry.Path), "")
		}
	}
	if len(entries) == 0 {
		e.add("client", hint, "no MCP client is set up", "Run `"+e.commandLine("setup", "CLIENT")+"`; `dsh-mcp setup --help` lists them.")
	}
}
