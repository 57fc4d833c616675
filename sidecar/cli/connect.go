package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/endpoint"
)

// callerName is who the commands are to the endpoint, and so who owns their sessions.
const callerName = "dsh-mcp-cli"

// connectionFlags say how to reach the endpoint, and as whom.
type connectionFlags struct{ url, token, file, client string }

// connected gives cmd the flags of a command that calls the endpoint.
func (a *app) connected(cmd *cobra.Command) *cobra.Command {
	flags := cmd.Flags()
	flags.StringVar(&a.connection.url, "url", "", "the endpoint's `URL` (default $DSH_MCP_URL, else the endpoint file's)")
	flags.StringVar(&a.connection.file, "endpoint-file", "", "the endpoint file's `path` (default: found under the Harness's home)")
	flags.StringVar(&a.connection.client, "client", "", "the `name` to call as (default $DSH_MCP_CLIENT)")
	return cmd
}

func flagOrVariable(flag, variable string) string {
	return cmp.Or(strings.TrimSpace(flag), strings.TrimSpace(os.Getenv(variable)))
}

func (a *app) locator() *link.Locator {
	locator := &link.Locator{
		URL:     flagOrVariable(a.connection.url, "DSH_MCP_URL"),
		Token:   flagOrVariable(a.connection.token, "DSH_MCP_TOKEN"),
		File:    endpoint.ExpandTilde(strings.TrimSpace(a.connection.file)),
		Home:    endpoint.Home(a.homeFlag),
		Profile: strings.TrimSpace(a.profileFlag),
	}
	// The dshHome setting moves the endpoint file. Settings that cannot be read are not in force either.
	if chosen, settings, err := a.settings(); err == nil && settings.StateHome() != chosen.Home {
		locator.Home, locator.Profile = settings.StateHome(), chosen.Name
	}
	return locator
}

func (a *app) client() *link.Client {
	return link.New(a.locator().Locate, cmp.Or(flagOrVariable(a.connection.client, "DSH_MCP_CLIENT"), callerName))
}

// result is a tool's result, both as far as a command reads it and whole, for --json.
type result[T any] struct {
	value T
	whole json.RawMessage
}

func call[T any](ctx context.Context, c *link.Client, request link.Call) (result[T], error) {
	var r result[T]
	var err error
	if r.whole, err = c.Do(ctx, request); err != nil {
		return r, err
	}
	if err := json.Unmarshal(r.whole, &r.value); err != nil {
		return r, fmt.Errorf("cannot read the result of %s (%w); run `dsh-mcp doctor`", request.Tool, err)
	}
	return r, nil
}

// show makes a call and prints its result: whole with --json, else through render.
func show[T any](ctx context.Context, a *app, c *link.Client, request link.Call, render func(T)) error {
	r, err := call[T](ctx, c, request)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(r.whole)
	}
	render(r.value)
	return nil
}

// reading returns a call that changes nothing.
func reading(tool string, args link.Args) link.Call {
	return link.Call{Tool: tool, Args: args, Repeatable: true}
}

// given drops the arguments that the user left unset, so that the endpoint's defaults hold.
func given(args link.Args) link.Args {
	for name, value := range args {
		if list, ok := value.([]string); ok && len(list) == 0 {
			value = nil
		}
		switch value {
		case nil, "", false, 0, int64(0):
			delete(args, name)
		}
	}
	return args
}

// commandLine returns a command for the user to type, aimed at the same endpoint as this one.
func (a *app) commandLine(words ...string) string {
	for _, flag := range [][2]string{
		{"--dsh-home", a.homeFlag}, {"--profile", a.profileFlag},
		{"--url", a.connection.url}, {"--endpoint-file", a.connection.file}, {"--client", a.connection.client},
	} {
		if flag[1] != "" {
			words = append(words, flag[:]...)
		}
	}
	return plainText("dsh-mcp " + shellescape.QuoteCommand(words))
}
