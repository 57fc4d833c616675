package cli

import (
	"context"
	"fmt"

	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/client/setup"
)

// checkClients tries entries' URLs and tokens only while the endpoint is serving, so that a failure
// is the entry's own.
func (e *examination) checkClients(ctx context.Context, serving bool) {
	var entries []setup.Finding
	if here, err := setup.Here(); err == nil {
		entries = setup.Inspect(here)
	}
	for _, entry := range entries {
		remedy := e.setupRemedy(entry)
		var unreached error
		if entry.Problem == "" && !entry.Disabled && serving {
			unreached = findHarness(entry)
			var refused bool
			if entry.Problem, refused = tryEntry(ctx, entry); refused && entry.Token.MayBeLimited() {
				remedy = "Make a new token with `" + e.aimedAt(entry).commandLine("token", "create", "NAME") + "` and its limits, and put it in the entry."
			}
		}
		summary := fmt.Sprintf("%s: %s in %s", entry.Client, entry.Entry, entry.Path)
		switch {
		case entry.Entry == "":
			// It need not have anything to do with us.
			e.add("client", hint, entry.Client+": "+entry.Problem, "")
		case entry.Disabled:
			e.add("client", hint, summary+" is turned off", "")
		case entry.Problem != "":
			e.add("client", fail, summary+": "+entry.Problem, remedy)
		case unreached != nil:
			// A second profile need not be running.
			e.add("client", hint, summary+": "+link.Problem(unreached), "")
		default:
			e.add("client", pass, summary, "")
		}
	}
	if len(entries) == 0 {
		e.add("client", hint, "no MCP client is set up", "Run `"+e.commandLine("setup")+"`.")
	}
}

// aimedAt returns the flags that lead to the entry's Harness. An address names none, and so is taken
// to mean the one being examined.
func (e *examination) aimedAt(entry setup.Finding) *app {
	if entry.Bridge {
		return &app{homeFlag: entry.Home, profileFlag: entry.Profile}
	}
	return &app{homeFlag: e.homeFlag, profileFlag: e.profileFlag}
}

func (e *examination) setupRemedy(entry setup.Finding) string {
	if entry.DropsLimitedToken {
		return "Correct the entry in an editor; `dsh-mcp setup` would give it the main token."
	}
	return "Run `" + e.aimedAt(entry).commandLine(entry.Setup...) + "`."
}

func bridgeOf(entry setup.Finding) *link.Locator {
	return (&app{homeFlag: entry.Home, profileFlag: entry.Profile, connection: connectionFlags{file: entry.EndpointFile}}).locator()
}

// findHarness says why an entry's bridge would find no Harness, if that can be told from here.
func findHarness(entry setup.Finding) (err error) {
	if entry.LooksUp && !setup.IsReference(entry.Home+entry.Profile+entry.EndpointFile) {
		_, _, err = bridgeOf(entry).Find()
	}
	return err
}

// tryEntry calls as the client would, but with the entry's own token and never ours, and only on
// this machine: a project's file may come from anybody.
func tryEntry(ctx context.Context, entry setup.Finding) (problem string, refused bool) {
	target := link.Target{URL: entry.Address, Token: entry.Token.Value, FixedToken: true}
	if target.URL == "" && target.Token != "" {
		if file, _, err := bridgeOf(entry).Find(); err == nil {
			target.URL = file.URL
		}
	}
	if !setup.OnLoopback(target.URL) {
		return "", false
	}
	_, err := probe[struct{}](ctx, link.New(func() (link.Target, error) { return target, nil }, callerName), "dsh_status")
	switch {
	case err == nil:
		return "", false
	case link.CauseOf(err) != link.BadToken:
		return "a call to " + target.URL + " failed: " + link.Problem(err), false
	case entry.Token.Indirect, entry.Bridge && target.Token == "":
		return "", false
	case target.Token == "":
		return "it sends no token", true
	case entry.Token.MayBeLimited():
		return "its token is refused; it may have been revoked", true
	default:
		return "its token is refused; the main token has changed since", true
	}
}
