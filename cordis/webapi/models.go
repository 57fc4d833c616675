package webapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"dsh-mcp/cordis"
	"dsh-mcp/cordis/internal/wire"
)

const modelSettings = "agent-default-model"

// section is one namespace of the user's settings. User is what they have set themselves.
type section[T any] struct {
	NS           string
	Revision     int64
	Value        T
	User, Schema json.RawMessage
}

func settings[T any](ctx context.Context, h *host, namespace string) (section[T], error) {
	all, err := call[struct{ Namespaces []section[T] }](ctx, h, "settings.describe", fields{})
	if err != nil {
		return section[T]{}, err
	}
	for _, found := range all.Namespaces {
		if found.NS == namespace {
			return found, nil
		}
	}
	return section[T]{}, unavailable("read the " + namespace + " settings")
}

// lockDefault keeps every caller, in any process of this user, from taking another's passing
// choice for the user's default.
func (h *host) lockDefault(ctx context.Context) (unlock func(), err error) {
	ctx, cancel := wire.Bound(ctx, wire.CallLimit)
	defer cancel()
	lock := flock.New(filepath.Join(os.TempDir(), fmt.Sprintf("dsh-mcp-default-model-%d.lock", os.Getuid())))
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return nil, fmt.Errorf("locking %s: %w", lock.Path(), err)
	}
	return func() { _ = lock.Close() }, nil
}

func (h *host) Models(ctx context.Context) (cordis.ModelCatalog, error) {
	native, err := call[json.RawMessage](ctx, h, "llm.models", fields{})
	if err != nil {
		return cordis.ModelCatalog{}, err
	}
	var listed struct {
		Failures []struct{ ID, Message string }
		Groups   []struct {
			ID     string
			Models []struct {
				ID, Name  string
				Reasoning struct {
					Efforts       []struct{ ID string }
					DefaultEffort string
				}
			}
		}
	}
	if err := wire.Decode(native, &listed); err != nil {
		return cordis.ModelCatalog{}, err
	}
	catalog := cordis.ModelCatalog{Native: native, Failures: map[string]string{}}
	for _, failure := range listed.Failures {
		catalog.Failures[failure.ID] = failure.Message
	}
	for _, group := range listed.Groups {
		for _, m := range group.Models {
			model := cordis.Model{Provider: group.ID, ID: m.ID, Name: m.Name, DefaultEffort: m.Reasoning.DefaultEffort}
			for _, effort := range m.Reasoning.Efforts {
				model.Efforts = append(model.Efforts, effort.ID)
			}
			catalog.Models = append(catalog.Models, model)
		}
	}

	unlock, err := h.lockDefault(ctx)
	if err != nil {
		return catalog, err
	}
	defer unlock()
	saved, err := settings[cordis.ModelChoice](ctx, h, modelSettings)
	catalog.Default = saved.Value
	return catalog, err
}

// SelectModel puts the user's default back, since the API always saves the choice.
func (h *host) SelectModel(ctx context.Context, sessionID string, choice cordis.ModelChoice) error {
	// Resuming is slow, and must not lengthen the time for which the default is wrong.
	if err := h.wake(ctx, sessionID); err != nil {
		return err
	}
	unlock, err := h.lockDefault(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	before, err := settings[cordis.ModelChoice](ctx, h, modelSettings)
	if err != nil {
		return err
	}
	// From here on, a caller who leaves must not leave the default changed.
	ctx = context.WithoutCancel(ctx)
	err = h.do(ctx, "session.selectModel", struct {
		SessionID string `json:"sessionId"`
		cordis.ModelChoice
	}{sessionID, choice})
	if cordis.CodeOf(err) != "" {
		return err
	}
	if failure := h.restoreDefault(ctx, before, choice); failure != nil {
		return errors.Join(err, fmt.Errorf("the Harness's default model may now be %s; set it back on the Harness's page: %w", choice.Model, failure))
	}
	return err
}

// restoreDefault undoes our own write, and no choice that the user has made since.
func (h *host) restoreDefault(ctx context.Context, before section[cordis.ModelChoice], ours cordis.ModelChoice) error {
	now, err := settings[cordis.ModelChoice](ctx, h, modelSettings)
	if err != nil || now.Revision == before.Revision || now.Value.Provider != ours.Provider || now.Value.Model != ours.Model {
		return err
	}
	method, write := "settings.replace", fields{"ns": modelSettings, "expectedRevision": now.Revision}
	if before.User == nil {
		method, write["ops"] = "settings.mutate", []fields{{"op": "unset", "path": []string{}}}
	} else {
		write["section"] = before.User
	}
	return except("settings-conflict", h.do(ctx, method, write))
}
