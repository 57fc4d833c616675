// Package edge admits HTTP requests to a tool set: it checks where they come from, who sends them
// and how large and frequent they are. One pipeline serves both routes, each in its own dialect.
package edge

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

// refusal is a request's rejection, for a dialect to word.
type refusal struct {
	status  int
	code    string
	message string
	// rpcCode is set where the fault lies in the JSON-RPC message.
	rpcCode int64
}

func refuse(status int, code, format string, args ...any) *refusal {
	return &refusal{status: status, code: code, message: fmt.Sprintf(format, args...)}
}

// check looks at a request whose body is unread.
type check func(*http.Request) *refusal

// dialect is what the two routes do differently.
type dialect interface {
	// authenticate finds the caller from the headers alone.
	authenticate(r *http.Request) (access.Caller, *refusal)
	// identify may name the caller better, now that its message is known.
	identify(w http.ResponseWriter, r *http.Request, message *toolkit.Message, caller access.Caller) access.Caller
	refuse(w http.ResponseWriter, why *refusal)
}

// limit is a setting's value, with its key for refusals to name.
type limit struct {
	key   string
	value int64
}

type gate struct {
	set     *toolkit.Set
	dialect dialect
	checks  []check
	seen    func(access.Caller)

	// A zero calls is no limit.
	body, rate, calls limit
	buckets           buckets
	running           atomic.Int64
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if why := g.serve(w, r); why != nil {
		if why.status == http.StatusTooManyRequests || why.status == http.StatusServiceUnavailable {
			w.Header().Set("Retry-After", "1")
		}
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		g.dialect.refuse(w, why)
	}
}

func (g *gate) serve(w http.ResponseWriter, r *http.Request) *refusal {
	for _, check := range g.checks {
		if why := check(r); why != nil {
			return why
		}
	}
	caller, why := g.dialect.authenticate(r)
	if why != nil {
		return why
	}
	if !g.buckets.take(caller, g.rate.value) {
		return refuse(http.StatusTooManyRequests, "RATE_LIMIT",
			"more than %d requests a minute; slow down, or raise %s", g.rate.value, g.rate.key)
	}
	message, why := g.read(w, r)
	if why != nil {
		return why
	}
	// Only the body tells a wait, which takes no slot, from other calls.
	if g.calls.value > 0 && g.set.Counts(message) {
		defer g.running.Add(-1)
		if g.running.Add(1) > g.calls.value {
			return refuse(http.StatusTooManyRequests, "CONCURRENCY_LIMIT",
				"more than %d calls at a time; try again, or raise %s", g.calls.value, g.calls.key)
		}
	}
	caller = g.dialect.identify(w, r, message, caller)
	if g.seen != nil {
		g.seen(caller)
	}
	g.set.Serve(w, r, message, caller)
	return nil
}

func (g *gate) read(w http.ResponseWriter, r *http.Request) (*toolkit.Message, *refusal) {
	var body bytes.Buffer
	var err error = &http.MaxBytesError{}
	if r.ContentLength <= g.body.value {
		// The shim times a slow sender out.
		_, err = body.ReadFrom(http.MaxBytesReader(w, r.Body, g.body.value))
	}
	why := &refusal{status: http.StatusBadRequest, code: "INVALID_REQUEST", rpcCode: -32700}
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		why.status, why.code = http.StatusRequestEntityTooLarge, "BODY_TOO_LARGE"
		why.message = fmt.Sprintf("the request is larger than %d bytes; send less, or raise %s", g.body.value, g.body.key)
	case err != nil:
		why.message = "the body was cut short: " + err.Error()
	default:
		message, failure := toolkit.ParseMessage(body.Bytes())
		if failure == nil {
			return message, nil
		}
		why.rpcCode, why.message = failure.Code, failure.Message
		if len(bytes.TrimSpace(body.Bytes())) == 0 {
			why.code = "EMPTY_BODY"
		}
	}
	return nil, why
}

// NewToken returns 32 random bytes in base64url.
func NewToken() string {
	secret := make([]byte, 32)
	_, _ = rand.Read(secret) // It never fails.
	return base64.RawURLEncoding.EncodeToString(secret)
}

func bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(strings.TrimSpace(r.Header.Get("Authorization")), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// matches takes the same time wherever, and by whatever length, the two differ.
func matches(sent, token string) bool {
	a, b := sha256.Sum256([]byte(sent)), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1 && token != ""
}
