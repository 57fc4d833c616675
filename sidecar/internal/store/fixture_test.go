package store

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/run"
)

var update = flag.Bool("update", false, "write the fixture of the newest format, unless it exists")

func fixturePath(format int) string {
	return filepath.Join("testdata", fmt.Sprintf("format-%d.db", format))
}

// TestEachFormatOpensWhole reads every row of every fixture through the store's own methods. A
// field that is renamed, retyped or dropped fails it, and calls for a migration.
func TestEachFormatOpensWhole(t *testing.T) {
	if _, err := os.Stat(fixturePath(len(migrations))); *update && err != nil {
		writeFixture(t, fixturePath(len(migrations)))
	}
	for format := 1; format <= len(migrations); format++ {
		path := newPath(t)
		must(t, os.WriteFile(path, contentOf(t, fixturePath(format)), 0o600))
		s, ctx := open(t, path), t.Context()
		if s.Warning != "" || s.Refusal != nil {
			t.Fatalf("format %d: %q, %v", format, s.Warning, s.Refusal)
		}

		runs, runsErr := s.RunsIn(ctx, "sessionId", -1)
		slices.Reverse(runs)
		operation, _, operationErr := s.OperationByKey(ctx, "scope", "key")
		void, _, voidErr := s.Operation(ctx, "void")
		owners, ownersErr := s.Owners(ctx)
		clients, clientsErr := s.Clients(ctx)
		token, _, tokenErr := s.Token(ctx, "hash")
		services, servicesErr := s.Services(ctx)
		must(t, errors.Join(runsErr, operationErr, voidErr, ownersErr, clientsErr, tokenErr, servicesErr))
		got := map[string]any{
			"runs": runs, "operations": []Operation{operation, void}, "owners": owners.OwnedBy("id"),
			"clients": clients, "tokens": []Token{token}, "services": services,
		}
		landings, err := s.Landings(ctx, []string{"id"})
		must(t, err)
		got["landings"] = slices.Collect(maps.Values(landings))
		decider, err := s.Decider(ctx, "sessionId", "request")
		must(t, err)
		got["deciders"] = []fold.Decider{decider}
		for table, records := range got {
			stored, err := read[any](ctx, s, `SELECT doc FROM `+table+` ORDER BY rowid`)
			must(t, err)
			if (table == "landings" || table == "deciders") && format == 1 {
				continue
			}
			if again := asJSON(t, records); len(stored) == 0 || !covers(again, stored) {
				t.Errorf("format %d, %s:\nstored %v\n  read %v", format, table, stored, again)
			}
		}
		tables, err := read[string](ctx, s, `SELECT json_quote(name) FROM sqlite_schema
			WHERE type = 'table' AND name NOT IN ('marks', 'sqlite_sequence', 'answer_pieces') ORDER BY name`)
		must(t, err)
		if !slices.Equal(tables, slices.Sorted(maps.Keys(got))) {
			t.Errorf("this test must read each of %v", tables)
		}
		checkMeaning(t, s, runs, operation)
	}
}

// checkMeaning covers what equal JSON does not: the look-up columns, the marks and the constants.
func checkMeaning(t *testing.T, s *Store, runs []run.Record, operation Operation) {
	t.Helper()
	unsettled, unsettledErr := s.Unsettled(t.Context())
	imported, importedErr := s.Done(t.Context(), "an import")
	must(t, errors.Join(unsettledErr, importedErr, add(t, s, ended("new"))))
	listed, err := s.NewestRuns(t.Context(), RunFilter{Verdicts: []run.Verdict{run.Completed}, CallerID: "callerId"}, RunCursor{}, 9)
	must(t, err)
	for what, holds := range map[string]bool{
		"the active run is unsettled": len(unsettled) == 1 && unsettled[0].ID == "active" && unsettled[0].Lease.Open(),
		"its prompt is in doubt":      runs[1].State == run.Queued && runs[1].RequestID() == "requestId" && runs[1].Delivery() == run.Unknown,
		"the snapshot has its tree":   runs[0].StartSnapshot.Tree == "tree",
		"the ended run is listed":     len(listed) == 1 && listed[0].ID == "id",
		"the import is done":          imported,
		"the ended run completed":     runs[0].Delivery() == run.Accepted && runs[0].State == run.Done && runs[0].Outcome.Verdict == run.Completed,
		"its start was acknowledged":  operation.Kind == Start && operation.State == Acknowledged,
	} {
		if !holds {
			t.Errorf("not so: %s", what)
		}
	}
}

func asJSON(t *testing.T, value any) (decoded any) {
	t.Helper()
	text, err := json.Marshal(value)
	must(t, errors.Join(err, json.Unmarshal(text, &decoded)))
	return decoded
}

// covers reports whether got has all of want. It may have fields that were added since.
func covers(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		return !slices.ContainsFunc(slices.Collect(maps.Keys(want)), func(name string) bool { return !covers(fields[name], want[name]) })
	case []any:
		items, _ := got.([]any)
		return slices.EqualFunc(items, want, covers)
	default:
		return got == want
	}
}

func writeFixture(t *testing.T, path string) {
	done, active := filled[run.Record](), filled[run.Record]()
	done.Steps[0].Delivery, done.State, done.Outcome.Verdict = run.Accepted, run.Done, run.Completed
	active.ID, active.Steps[0].Delivery, active.Outcome, active.Lease.Released = "active", run.Unknown, nil, false
	active.State = run.Queued
	start, void := filled[Operation](), filled[Operation]()
	start.Kind, start.State, start.Void = Start, Acknowledged, false
	void.ID, void.Kind, void.State = "void", Steer, Refused

	s := open(t, newPath(t))
	must(t, s.Write(t.Context(), func(tx *Tx) error {
		_, ownerErr := tx.Claim(filled[Owner]())
		_, tokenErr := tx.AddToken("callerId", "hash", filled[Token]())
		_, markErr := tx.FirstTime("an import")
		return errors.Join(ownerErr, tokenErr, markErr, tx.PutRun(done), tx.PutRun(active), tx.PutOperation(start), tx.PutOperation(void),
			tx.PutClients([]Client{*filled[Client]()}, 1), tx.PutService(filled[Service]()),
			tx.PutLanding(Landing{RunID: "id", Applied: true, At: 1, Partial: true, Permissions: map[string]os.FileMode{"path": 0o600}}),
			tx.PutDecider("sessionId", "request", *filled[fold.Decider](), true))
	}))
	must(t, s.Close())
	must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, contentOf(t, s.Path), 0o644)))
}

// filled returns a record in which no field is empty. Each string is its field's JSON name.
func filled[T any]() *T {
	record := new(T)
	fill(reflect.ValueOf(record).Elem(), "")
	return record
}

func fill(value reflect.Value, name string) {
	switch kind := value.Kind(); {
	case !value.CanSet():
	case value.Type() == reflect.TypeFor[json.RawMessage]():
		value.SetBytes([]byte(`{"type":"object"}`))
	case kind == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fill(value.Elem(), name)
	case kind == reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fill(value.Index(0), name)
	case kind == reflect.Map:
		item := reflect.New(value.Type().Elem()).Elem()
		fill(item, name)
		value.Set(reflect.MakeMap(value.Type()))
		value.SetMapIndex(reflect.ValueOf(name), item)
	case kind == reflect.Struct:
		for i := range value.NumField() {
			tagged, _, _ := strings.Cut(value.Type().Field(i).Tag.Get("json"), ",")
			if tagged != "-" {
				fill(value.Field(i), tagged)
			}
		}
	case kind == reflect.String:
		value.SetString(name)
	case kind == reflect.Bool:
		value.SetBool(true)
	default:
		value.SetInt(int64(len(name)))
	}
}
