package cli

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"dsh-mcp/cordis/patch"
	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/client/profile"
	"dsh-mcp/sidecar/internal/endpoint"
	"dsh-mcp/sidecar/internal/server/edge"
)

func (a *app) tokenCommand() *cobra.Command {
	return parentCommand("token", "Manage the main token and clients' tokens",
		a.tokenRotateCommand(), a.tokenCreateCommand(), a.tokenListCommand(), a.tokenRevokeCommand())
}

func (a *app) tokenRotateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rotate",
		Short: "Set a new fixed main token",
		Long: "Set a new fixed main token in the profile's " + patch.FileName + ". The old one stops working.\n" +
			"The bridge and these commands follow by themselves; a client that connects over HTTP needs the new one.",
		Example: "  dsh-mcp token rotate && dsh-mcp config get token",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var before profile.Settings
			err := a.updateSettings(cmd.Context(), "token", "Set a new token", func(s profile.Settings) (profile.Settings, error) {
				before = s
				return s.Set("token", edge.NewToken())
			})
			if err != nil {
				return err
			}
			if err := before.ForgetGeneratedToken(); err != nil {
				return err
			}
			old, _ := before.Get("token")
			if _, computed := old.(patch.Expression); computed {
				a.notef("It replaces a !!js expression, so the token no longer comes from there.")
			}
			a.notef("To see it: %s", a.commandLine("config", "get", "token"))
			return nil
		},
	}
}

func (a *app) tokenCreateCommand() *cobra.Command {
	var maxPermission string
	var roots []string
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a token for one client, with limits, and print it once",
		Long: "Make a token for one client. Its holder is NAME, whatever it calls itself, and sees only its own\n" +
			"sessions. Only a hash is kept, so the token cannot be shown again.",
		Example: `  DSH_MCP_TOKEN=$(dsh-mcp token create reviewer --max-permission read-only --root ~/src/app)`,
		Args:    exactly("NAME"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			for i, root := range roots {
				if roots[i], err = filepath.Abs(endpoint.ExpandTilde(root)); err != nil {
					return err
				}
			}
			request := link.Call{Tool: "token_create", Args: link.Args{"name": args[0], "maxPermission": maxPermission, "roots": roots}}
			return show(cmd.Context(), a, a.client().Admin(), request, func(made struct{ Token string }) {
				a.printf("%s", plainLine(made.Token))
			})
		},
	}
	cmd.Flags().StringVar(&maxPermission, "max-permission", "", "the widest permission `preset` that the client may use")
	cmd.Flags().StringArrayVar(&roots, "root", nil, "a `directory` that its sessions must lie in; may be repeated")
	markNotBlank(cmd, "max-permission", "root")
	return a.connected(cmd)
}

type tokenList struct {
	Tokens []struct {
		Name, MaxPermission string
		Roots               []string
		CreatedAt           string
	}
}

func (a *app) tokenListCommand() *cobra.Command {
	return a.connected(&cobra.Command{
		Use:     "list",
		Short:   "List clients' tokens and their limits",
		Example: "  dsh-mcp token list",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return show(cmd.Context(), a, a.client().Admin(), reading("token_list", nil), func(list tokenList) {
				rows := [][]string{{"NAME", "CREATED", "MAX PERMISSION", "ROOTS"}}
				for _, t := range list.Tokens {
					rows = append(rows, []string{t.Name, clock(t.CreatedAt), cmp.Or(t.MaxPermission, "any"), cmp.Or(strings.Join(t.Roots, ", "), "any")})
				}
				a.printf("%s", a.table(rows))
			})
		},
	})
}

func (a *app) tokenRevokeCommand() *cobra.Command {
	return a.connected(&cobra.Command{
		Use:     "revoke NAME",
		Short:   "End a client's token at once",
		Example: "  dsh-mcp token revoke reviewer",
		Args:    exactly("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			request := link.Call{Tool: "token_revoke", Args: link.Args{"name": args[0]}}
			return show(cmd.Context(), a, a.client().Admin(), request, func(struct{}) { a.printf("revoked %s", plainLine(args[0])) })
		},
	})
}
