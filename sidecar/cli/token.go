package cli

import "github.com/spf13/cobra"

func (a *app) tokenCommand() *cobra.Command {
	token := parentCommand("token", "Manage the main token and clients' tokens")
	return token
}
