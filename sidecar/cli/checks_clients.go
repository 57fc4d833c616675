package cli

import (
	"context"
	"fmt"

	"dsh-mcp/sidecar/internal/client"
	"dsh-mcp/sidecar/internal/clientconfig"
)

// checkClients tries entries that connect over HTTP only while the endpoint is serving, so that a
// failure is the entry's own.
func (e *examination) checkClients(ctx context.Context, serving bool) {
	var entries []clientconfig.Finding
	if here, err := clientconfig.Here(); err == nil {
		entries = clientconfig.Inspect(here)
	}
	for _, entry := range entries {
		if entry.Problem == "" && entry.Address != "" && serving {
			entry.Problem = tryAddress(ctx, entry)
		}
		summary := fmt.Sprintf("%s: %s in %s", entry.Client, entry.Entry, entry.Path)
		switch {
		case entry.Entry == "":
			// It need not have anything to do with us.
			e.add("client", hint, entry.Client+": "+entry.Problem, "")
		case entry.Disabled:
			e.add("client", hint, summary+" is turned off", "")
		case entry.Problem != "":
			e.add("client", fail, summary+": "+entry.Problem, "Run `"+entry.Setup+"`.")
		default:
			e.add("client", pass, summary, "")
		}
	}
	if len(entries) == 0 {
		e.add("client", hint, "no MCP client is set up", "Run `"+e.commandLine("setup", "CLIENT")+"`; `dsh-mcp setup --help` lists them.")
	}
}

// tryAddress calls as the client would, with the entry's own token and never ours.
func tryAddress(ctx context.Context, entry clientconfig.Finding) (problem string) {
	target := client.Target{URL: entry.Address, Token: entry.Token, FixedToken: true}
	_, err := probe[struct{}](ctx, client.New(func() (client.Target, error) { return target, nil }, callerName), "dsh_status")
	switch refused := causeOf(err) == client.BadToken; {
	case err == nil, refused && entry.Token == "":
		return ""
	case refused:
		return "its token is refused; unless the token setting fixes one, it changes at each start"
	default:
		return "a call to " + entry.Address + " failed: " + client.Problem(err)
	}
}
