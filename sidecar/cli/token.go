package cli

import "github.com/spf13/cobra"

func (a *app) tokenCommand() *cobra.Command {
	token := parentCommand("token", "Manage the main token and clients' tokens")
	token.AddCommand(a.tokenRotateCommand(), a.tokenCreateCommand(), a.tokenListCommand(), a.tokenRevokeCommand())
	return token
}
