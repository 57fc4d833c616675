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
	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/client/profile"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/endpoint"
)

const (
	probeLimit   = 10 * time.Second
	configRemedy = "Correct it with `dsh-mcp config set` or `dsh-mcp config unset`."
	// otherServerPackage is the later dsh-mcp-server's name on npm.
	otherServerPackage = "dsh-mcp-btwy"
)

var errNoAnswer = fmt.Errorf("no answer within %s", probeLimit)

// chain is the checks, from the bundle to the store. A failed one hides most of those after it.
var chain = []string{"bundle", "endpoint", "sidecar", "token", "call", "harness", "config", "store", "index"}

// examination gathers the doctor's findings.
type examination struct {
	*app
	where    *link.Locator
	profile  string
	findings []finding
}

func (a *app) examine(ctx context.Context) []finding {
	e := &examination{app: a, where: a.locator()}
	e.profile = cmp.Or(e.where.Profile, endpoint.DefaultProfile)
	installed := e.checkBundle()
	// Without the bundle, advice to start the Harness would mislead.
	serving := (installed || e.endpointGiven()) && e.checkEndpointFile() && e.checkCall(ctx)
	if serving {
		e.checkHealth(ctx)
	}
	if installed {
		e.checkPatchFile()
	}
	for _, check := range chain {
		if !e.checked(check) {
			e.add(check, skip, "not checked", "")
		}
	}
	slices.SortStableFunc(e.findings, func(a, b finding) int { return slices.Index(chain, a.Check) - slices.Index(chain, b.Check) })
	e.checkClients(ctx, serving)
	return e.findings
}

// probe makes one call, and gives up on a Harness that hangs.
func probe[T any](ctx context.Context, c *link.Client, tool string) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, probeLimit, errNoAnswer)
	defer cancel()
	r, err := call[T](ctx, c, link.Call{Tool: tool})
	return r.value, err
}

func (e *examination) checked(check string) bool {
	return slices.ContainsFunc(e.findings, func(f finding) bool { return f.Check == check })
}

func (e *examination) add(check string, status verdict, summary, remedy string) {
	e.findings = append(e.findings, finding{check, status, summary, remedy})
}

func (e *examination) endpointGiven() bool { return e.where.URL != "" || e.where.File != "" }

func (e *examination) logPath() string {
	return filepath.Join(endpoint.StateDir(e.where.Home, e.profile), endpoint.LogName)
}

func (e *examination) checkBundle() (installed bool) {
	home := endpoint.Home(e.homeFlag)
	profiles, err := patch.ProfilesWith(home, dshmcp.Name())
	if slices.Contains(profiles, e.where.Profile) {
		profiles = []string{e.where.Profile}
	} else if e.where.Profile != "" && len(profiles) > 0 {
		e.add("bundle", fail, fmt.Sprintf("not in profile %s, but in %s", e.profile, strings.Join(profiles, ", ")), "Correct --profile, or leave it out.")
		return false
	}
	if len(profiles) > 0 {
		e.profile = profiles[0]
	}
	others, _ := patch.ProfilesWith(home, otherServerPackage)
	switch {
	case slices.Contains(others, e.profile) && len(profiles) > 0:
		e.add("bundle", fail, fmt.Sprintf("%s is in profile %s too; both add the row dsh-mcp-server, so the Harness cannot start", otherServerPackage, e.profile),
			fmt.Sprintf("Run `dsh plugin --profile %s remove %s`. Your settings stay.", shellescape.Quote(e.profile), otherServerPackage))
		return false
	case len(profiles) > 0:
		e.add("bundle", pass, fmt.Sprintf("installed in profile %s of %s", strings.Join(profiles, ", "), home), "")
	case e.endpointGiven():
		e.add("bundle", skip, "the endpoint was given, and may belong to another home", "")
	case slices.Contains(others, e.profile):
		e.add("bundle", fail, fmt.Sprintf("profile %s of %s has %s, not %s", e.profile, home, otherServerPackage, dshmcp.Name()), fmt.Sprintf(
			"Run `dsh plugin --profile %s remove %s`, then `dsh plugin --profile %[1]s add PACKAGE.tgz`.", shellescape.Quote(e.profile), otherServerPackage))
	case err != nil:
		e.add("bundle", fail, err.Error(), "Repair that file, or install the bundle again.")
	default:
		e.add("bundle", fail, fmt.Sprintf("%s is not in profile %s of %s", dshmcp.Name(), e.profile, home), fmt.Sprintf(
			"Run `dsh plugin --profile %s add PACKAGE.tgz`, or name the Harness's home with --dsh-home.", shellescape.Quote(e.profile)))
	}
	return len(profiles) > 0
}

func (e *examination) examined() profile.Profile {
	return profile.Profile{Home: endpoint.Home(e.homeFlag), Name: e.profile}
}

// checkPatchFile finds what no sidecar can tell: a file that will stop the next boot, a setting
// that keeps the endpoint from being published, or one that the Harness has not loaded.
func (e *examination) checkPatchFile() {
	settings, err := e.examined().Read()
	if err != nil {
		e.add("config", fail, err.Error(), "Correct the file in an editor. The Harness cannot load it as it is.")
		return
	}
	stale := settings.NotLoaded()
	if len(stale) > 0 {
		// The sidecar has vouched only for its own settings.
		e.findings = slices.DeleteFunc(e.findings, func(f finding) bool { return f.Check == "config" && f.Status == pass })
	}
	if !e.checked("config") {
		e.addConfigProblems(settings.Problems())
	}
	if len(stale) > 0 {
		e.add("config", hint, fmt.Sprintf("the running Harness has not loaded the change to %s in %s", strings.Join(stale, ", "), settings.File.Path),
			"Restart the Harness.")
	}
}

func (e *examination) addConfigProblems(problems []config.Problem) {
	for _, problem := range problems {
		status := hint
		if problem.Fatal {
			status = fail
		}
		e.add("config", status, problem.Message, configRemedy)
	}
}

func (e *examination) endpointRemedy() string {
	if path := e.examined().DisabledIn(); path != "" {
		return fmt.Sprintf("The row dsh-mcp-server is turned off. Take its `disabled: true` out of %s.", path)
	}
	if settings, err := e.examined().Read(); err == nil && !settings.Publishes() {
		return fmt.Sprintf("writeEndpointFile is off. Set DSH_MCP_URL and DSH_MCP_TOKEN, or run `%s`.", e.commandLine("config", "unset", "writeEndpointFile"))
	}
	return fmt.Sprintf("Start the Harness (`dsh --profile %s`), or restart it if the bundle is new. Else read its stderr and %s.",
		shellescape.Quote(e.profile), e.logPath())
}

func (e *examination) checkEndpointFile() (usable bool) {
	if e.where.URL != "" && e.where.Token != "" {
		e.add("endpoint", skip, "the URL and the token were given, so no file is read", "")
		return true
	}
	file, path, err := e.where.Find()
	if err != nil {
		e.add("endpoint", fail, link.Problem(err), e.endpointRemedy())
		return false
	}
	e.profile = cmp.Or(file.Profile, e.profile)
	private := true
	for _, held := range slices.Compact([]string{path, endpoint.ProfilePath(e.where.Home, e.profile), endpoint.TokenPath(e.where.Home, e.profile)}) {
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
	status, err := probe[struct {
		DSHVersion string
		ToolNames  []string
	}](ctx, e.client(), "dsh_status")
	cause := link.CauseOf(err)
	switch refusal, refused := errors.AsType[*link.RefusalError](err); {
	case refused && refusal.Kind() == link.KindMisconfigured:
		e.add("config", fail, refusal.Message, configRemedy)
	case cause == link.BadToken:
		e.add("sidecar", pass, "answers", "")
		remedy := "Restart the Harness, to have the endpoint file written again."
		if e.where.Token != "" {
			remedy = "Correct or unset DSH_MCP_TOKEN."
		}
		e.add("token", fail, link.Problem(err), remedy)
	case cause != 0 || errors.Is(err, errNoAnswer):
		e.add("sidecar", fail, link.Problem(err), fmt.Sprintf("Read the Harness's stderr and %s, then restart the Harness.", e.logPath()))
	case err != nil:
		e.add("call", fail, "dsh_status: "+err.Error(), fmt.Sprintf("If that does not name the way out, read %s.", e.logPath()))
	default:
		if version := status.DSHVersion; version == dshmcp.Version() {
			e.add("sidecar", pass, "version "+version, "")
		} else {
			e.add("sidecar", hint, fmt.Sprintf("version %s, but this command is %s", version, dshmcp.Version()),
				"Restart the Harness after an upgrade, and use the dsh-mcp of the installed bundle.")
		}
		e.add("token", pass, "accepted", "")
		e.add("call", pass, fmt.Sprintf("dsh_status answered; %d tools", len(status.ToolNames)), "")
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
	Index struct{ Indexed bool }
}

func (e *examination) checkHealth(ctx context.Context) {
	h, err := probe[health](ctx, e.client().Admin(), "health")
	if link.CauseOf(err) == link.BadToken {
		e.add("harness", skip, "only the main token may see the rest", "")
		return
	} else if err != nil {
		e.add("harness", fail, link.Problem(err), fmt.Sprintf("Read %s, then restart the Harness.", e.logPath()))
		return
	}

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
	e.addConfigProblems(h.ConfigProblems)

	switch store := h.Store; {
	case !store.OK:
		e.add("store", fail, store.Error, fmt.Sprintf("Make sure that %s can be written and its disk has room, then restart the Harness.", store.Path))
	case store.Warning != "":
		e.add("store", hint, store.Warning, "")
	default:
		e.add("store", pass, fmt.Sprintf("%s takes writes; runs: %d", store.Path, store.Runs), "")
	}

	if h.Index.Indexed {
		e.add("index", pass, "in use", "")
	} else {
		e.add("index", hint, "no search index, so a search scans the Harness's logs", "")
	}
}
