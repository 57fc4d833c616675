package setup

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const tokenVariable = "DSH_MCP_TOKEN"

// Token is what an entry authenticates with. It is zero if the entry names none.
type Token struct {
	// Value is set if the entry spells it out, and Indirect if the client fills it in.
	Value    string
	Indirect bool
}

// IsReference reports whether a client would replace value, as from a variable.
func IsReference(value string) bool { return strings.ContainsAny(value, "${") }

func tokenOf(text string) Token {
	if IsReference(text) {
		return Token{Indirect: true}
	}
	return Token{Value: strings.TrimSpace(text)}
}

// MayBeLimited reports whether the token is a client's own, or cannot be told from one.
func (t Token) MayBeLimited() bool {
	return t.Indirect || strings.HasPrefix(t.Value, auth.ClientTokenPrefix)
}

// DropsLimitedToken reports whether [Entry.Put] could turn a limited client into one with the main token.
// A token in the bridge's variable is kept, and so does not count.
func (e Entry) DropsLimitedToken() bool {
	if e.bridgeProgram() != "" {
		return tokenOf(e.Launcher().flag("--token")).MayBeLimited()
	}
	address, err := url.Parse(e.address())
	return e.address() != "" && (e.headerToken().MayBeLimited() || err == nil && tokenOf(address.Query().Get("token")).MayBeLimited())
}

func (e Entry) token() Token {
	if e.bridgeProgram() == "" {
		return e.headerToken()
	}
	launcher := e.Launcher()
	return tokenOf(cmp.Or(launcher.flag("--token"), launcher.Env[tokenVariable]))
}

func (e Entry) headerToken() Token {
	for _, key := range []string{"headers", "http_headers", "env_http_headers"} {
		headers, _ := e.fields[key].(map[string]any)
		for name, value := range headers {
			text, authorization := strings.TrimSpace(fmt.Sprint(value)), strings.EqualFold(name, "Authorization")
			scheme, bearer, _ := strings.Cut(text, " ")
			switch {
			case !authorization && !strings.EqualFold(name, toolkit.TokenHeader):
			case key == "env_http_headers" || IsReference(text):
				return Token{Indirect: true}
			case !authorization:
				return tokenOf(text)
			case strings.EqualFold(scheme, "Bearer"):
				return tokenOf(bearer)
			}
		}
	}
	if text, spelt := e.fields["bearer_token"].(string); spelt {
		return tokenOf(text)
	}
	return Token{Indirect: e.fields["bearer_token_env_var"] != nil || e.fields["headersHelper"] != nil}
}
