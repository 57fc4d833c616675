package store

import (
	"context"

	"dsh-mcp/sidecar/internal/auth/access"
)

// Client is the record of a caller's visits. Its JSON form is a stored format, and is also that
// of dsh-mcp-server's clients file.
type Client struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Version     string `json:"version,omitempty"`
	Source      string `json:"source"`
	UserAgent   string `json:"userAgent,omitempty"`
	FirstSeenAt int64  `json:"firstSeenAt"`
	LastSeenAt  int64  `json:"lastSeenAt"`
	Requests    int64  `json:"requests"`
}

// Clients returns the stored clients.
func (s *Store) Clients(ctx context.Context) ([]Client, error) {
	return read[Client](ctx, s, `SELECT doc FROM clients`)
}

// PutClients records clients, unless a later visit is on record, and keeps the keep latest.
func (t *Tx) PutClients(clients []Client, keep int) error {
	for i := range clients {
		if err := t.put(&clients[i], `INSERT INTO clients (id, seen_at, doc) VALUES (?, ?, ?) ON CONFLICT (id)
			DO UPDATE SET seen_at = excluded.seen_at, doc = excluded.doc WHERE excluded.seen_at >= seen_at`,
			clients[i].ID, clients[i].LastSeenAt); err != nil {
			return err
		}
	}
	return t.exec(`DELETE FROM clients WHERE id NOT IN (SELECT id FROM clients ORDER BY seen_at DESC LIMIT ?)`, keep)
}

// Token is a client token, less its secret. Its JSON form is a stored format.
type Token struct {
	Name      string        `json:"name"`
	Limits    access.Limits `json:"limits"`
	CreatedAt int64         `json:"createdAt"`
}

// Tokens returns the client tokens, by name.
func (s *Store) Tokens(ctx context.Context) ([]Token, error) {
	return read[Token](ctx, s, `SELECT doc FROM tokens ORDER BY caller_id`)
}

// Token returns the client token whose secret has that hash.
func (s *Store) Token(ctx context.Context, hash string) (Token, bool, error) {
	return first(read[Token](ctx, s, `SELECT doc FROM tokens WHERE hash = ?`, hash))
}

// AddToken records a client token, and reports false if the caller has one already.
func (t *Tx) AddToken(callerID, hash string, token *Token) (bool, error) {
	if _, taken, err := first(records[Token](t.ctx, t.tx, `SELECT doc FROM tokens WHERE caller_id = ?`, callerID)); taken || err != nil {
		return false, err
	}
	return true, t.put(token, `INSERT INTO tokens (caller_id, hash, doc) VALUES (?, ?, ?)`, callerID, hash)
}

// DeleteToken removes a caller's client token, and reports whether there was one.
func (t *Tx) DeleteToken(callerID string) (bool, error) {
	return t.changed(`DELETE FROM tokens WHERE caller_id = ?`, callerID)
}
