package config

import (
	goflag "flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const manualPath = "../../../docs/configuration.md"

var update = goflag.Bool("update", false, "rewrite the tables in docs/configuration.md")

func table(keys []Key) string {
	code := func(text string) string {
		if text == "" {
			return ""
		}
		return "`" + text + "`"
	}
	guards := map[routes]string{mainRoute: "MCP", relayRoute: "Relay", bothRoutes: "both"}
	rows := []string{"| Setting | Default | Meaning | Takes | Guards |", "|---|---|---|---|---|"}
	for _, key := range keys {
		setting := strings.ReplaceAll(strings.TrimSpace(code(key.Name)+" "+code(key.Env)), " ", "<br>")
		takes := strings.ReplaceAll(key.Accepts(), "_", `\_`)
		rows = append(rows, "| "+strings.Join([]string{setting, code(key.Default), key.Doc, takes, guards[key.closes]}, " | ")+" |")
	}
	return strings.Join(rows, "\n")
}

func TestTheManualHasEveryKey(t *testing.T) {
	page, err := os.ReadFile(manualPath)
	if err != nil {
		t.Fatal(err)
	}
	keys := Keys()
	firstOfRelay := slices.Index(names(keys), "relay")
	want := string(page)
	for name, keys := range map[string][]Key{"row": keys[:firstOfRelay], "relay": keys[firstOfRelay:], "standalone": StandaloneKeys()} {
		opening := "<!-- keys:" + name + " -->\n"
		section := regexp.MustCompile(`(?s)` + opening + `.*?<!-- /keys -->`)
		if !section.MatchString(want) {
			t.Fatalf("the manual has no %s", opening)
		}
		want = section.ReplaceAllLiteralString(want, opening+table(keys)+"\n<!-- /keys -->")
	}
	if *update {
		err = os.WriteFile(manualPath, []byte(want), 0o644)
	} else if want != string(page) {
		t.Error("docs/configuration.md is out of date; run go test ./sidecar/internal/config -update")
	}
	if err != nil {
		t.Fatal(err)
	}
}
