// Package dshmcp exposes the bundle's own manifests to Go, so that each fact has one source.
package dshmcp

import (
	_ "embed"
	"encoding/json"
	"sync"
)

//go:embed package.json
var packageJSON []byte

// Name returns the bundle's package name.
func Name() string { return manifest().Name }

// Version returns the version in package.json.
func Version() string { return manifest().Version }

var manifest = sync.OnceValue(func() (fields struct{ Name, Version string }) {
	if err := json.Unmarshal(packageJSON, &fields); err != nil {
		panic("package.json: " + err.Error())
	}
	return fields
})
