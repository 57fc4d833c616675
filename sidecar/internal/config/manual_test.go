package config

import (
	goflag "flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var update = goflag.Bool("update", false, "rewrite the tables in docs/configuration.md and docs/relay-configuration.md")

func table(keys []Key) string {
	code := func(text string) string {
		if text == "" {
			return ""
		}
		return "`" + text + "`"
	}
	closes := map[routes]string{mainRoute: "`/mcp`", relayRoute: "Relay", bothRoutes: "both"}
	rows := []string{"| Setting | Default | Meaning | Takes | Closes |", "|---|---|---|---|---|"}
	for _, key := range keys {
		setting := strings.ReplaceAll(strings.TrimSpace(code(key.Name)+" "+code(key.Env)), " ", "<br>")
		takes := strings.ReplaceAll(key.Accepts(), "_", `\_`)
		rows = append(rows, "| "+strings.Join([]string{setting, code(key.Default), key.Doc, takes, closes[key.closes]}, " | ")+" |")
	}
	return strings.Join(rows, "\n")
}

func TestTheManualHasEveryKey(t *testing.T) {
	keys := Keys()
	firstOfRelay := slices.Index(names(keys), "relay")
	checkTable(t, "configuration.md", "main", keys[:firstOfRelay])
	checkTable(t, "relay-configuration.md", "relay", keys[firstOfRelay:])
	checkTable(t, "relay-configuration.md", "standalone", StandaloneKeys())
}

func checkTable(t *testing.T, file, name string, keys []Key) {
	t.Helper()
	path := "../../../docs/" + file
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	opening := "<!-- keys:" + name + " -->\n"
	section := regexp.MustCompile(`(?s)` + opening + `.*?<!-- /keys -->`)
	if !section.Match(page) {
		t.Fatalf("docs/%s has no %s", file, opening)
	}
	want := section.ReplaceAllLiteralString(string(page), opening+table(keys)+"\n<!-- /keys -->")
	if *update {
		err = os.WriteFile(path, []byte(want), 0o644)
	} else if want != string(page) {
		t.Errorf("docs/%s is out of date; run go test ./sidecar/internal/config -update", file)
	}
	if err != nil {
		t.Fatal(err)
	}
}
