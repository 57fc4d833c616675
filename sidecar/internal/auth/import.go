package auth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unicode"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/store"
)

// clientsFile is dsh-mcp-server's record of clients and owners.
type clientsFile struct {
	Clients  []store.Client `json:"clients"`
	Sessions map[string]struct {
		OwnerID      string `json:"ownerId"`
		OwnerName    string `json:"ownerName"`
		OwnerVersion string `json:"ownerVersion"`
		Cwd          string `json:"cwd"`
		AgentPreset  string `json:"agentPreset"`
		CreatedAt    int64  `json:"createdAt"`
		Adopted      bool   `json:"adopted"`
	} `json:"sessions"`
}

// ImportClients takes in dsh-mcp-server's clients file, if there is one, and leaves it as it is.
// No owner is replaced, so a file that has changed since is simply taken in again.
func (g *Guard) ImportClients(ctx context.Context, path string) error {
	data, err := os.ReadFile(path) //nolint:gosec // The user's own setting names the file.
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var file clientsFile
	if err == nil {
		err = json.Unmarshal([]byte(strings.TrimPrefix(string(data), "\ufeff")), &file)
	}
	// A field of the wrong type costs only that field.
	if _, partial := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !partial {
		return err
	}
	err = g.Store.WriteDurably(ctx, func(t *store.Tx) error {
		if first, err := t.FirstTime("clients file " + store.Hash(data)); !first || err != nil {
			return err
		}
		for sessionID, old := range file.Sessions {
			if old.OwnerID == "" {
				continue
			}
			if _, err := t.Claim(&store.Owner{
				SessionID: sessionID, ID: currentID(old.OwnerID, old.OwnerName), Name: access.Label(cmp.Or(old.OwnerName, old.OwnerID)),
				Version: old.OwnerVersion, Since: old.CreatedAt, Adopted: old.Adopted, Cwd: old.Cwd, AgentPreset: old.AgentPreset,
			}); err != nil {
				return err
			}
		}
		clients := slices.DeleteFunc(file.Clients, func(client store.Client) bool { return client.ID == "" })
		for i := range clients {
			clients[i].ID = currentID(clients[i].ID, clients[i].Name)
		}
		return t.PutClients(clients, maxClients)
	})
	g.LoadClients(ctx)
	return err
}

// currentID returns the id that a caller has today. The old server gave all non-Latin names one.
func currentID(oldID, name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }) {
		return access.Named(name, "", "").ID
	}
	return oldID
}
