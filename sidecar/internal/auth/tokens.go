package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/store"
)

// ClientTokenPrefix tells a client token from the main one.
const ClientTokenPrefix = "dshc_"

// hashToken needs no salt or stretching: a token is random, not a password. Looking up its hash
// also tells a guesser nothing by its timing.
func hashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// CreateToken makes a client token and returns its secret, of which only a hash is kept.
func (g *Guard) CreateToken(ctx context.Context, name, maxPermission string, roots []string) (string, error) {
	caller := access.Named(name, "", access.SourceToken)
	if caller.ID == access.SelfcheckID || caller.ID == access.Named("", "", "").ID {
		return "", fault.New(fault.Invalid, "%q cannot name a token; choose a name such as \"ci\"", name)
	}
	token := &store.Token{Name: caller.Name, CreatedAt: clock.NowMs()}
	if maxPermission != "" {
		catalog, err := g.Host.PermissionPresets(ctx)
		if err == nil {
			token.Limits.MaxPermission, err = PresetNamed(catalog, maxPermission)
		}
		if err != nil {
			return "", err
		}
	}
	for _, root := range roots {
		dir, err := access.Directory("root", root)
		if err != nil {
			return "", err
		}
		token.Limits.Roots = append(token.Limits.Roots, dir)
	}
	secret := ClientTokenPrefix + rand.Text() + rand.Text()
	return secret, g.Store.WriteDurably(ctx, func(t *store.Tx) error {
		added, err := t.AddToken(caller.ID, hashToken(secret), token)
		if err == nil && !added {
			err = fault.New(fault.WrongState, "there is a token named %q already; revoke it first, or choose another name", name)
		}
		return err
	})
}

// Tokens lists the client tokens.
func (g *Guard) Tokens(ctx context.Context) ([]store.Token, error) { return g.Store.Tokens(ctx) }

// RevokeToken ends a client token. Its sessions stay its name's.
func (g *Guard) RevokeToken(ctx context.Context, name string) error {
	return g.Store.WriteDurably(ctx, func(t *store.Tx) error {
		deleted, err := t.DeleteToken(access.Named(name, "", "").ID)
		if err == nil && !deleted {
			err = fault.New(fault.NotFound, "there is no token named %q; `dsh-mcp token list` shows them", name)
		}
		return err
	})
}

// TokenHolder returns the caller that a client token stands for.
func (g *Guard) TokenHolder(ctx context.Context, secret string) (access.Caller, bool) {
	token, found, err := g.Store.Token(ctx, hashToken(secret))
	caller := access.Named(token.Name, "", access.SourceToken)
	caller.Limits = &token.Limits
	return caller, found && err == nil
}

// TokenOf returns the name of the client token that a caller holds, or "".
func TokenOf(caller access.Caller) string {
	if caller.Limits == nil || caller.ID == access.SelfcheckID {
		return ""
	}
	return caller.Name
}

// CheckUnrevoked refuses the holder of a client token that is no more. The name "" always passes.
func (g *Guard) CheckUnrevoked(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	tokens, err := g.Store.Tokens(ctx)
	if err == nil && !slices.ContainsFunc(tokens, func(token store.Token) bool { return token.Name == name }) {
		err = fault.New(fault.Forbidden, "%s's token has been revoked; have a new one made", name)
	}
	return err
}
