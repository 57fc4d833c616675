// Package dshmcp exposes the bundle's own manifests to Go, so that each fact has one source.
package dshmcp

import (
	_ "embed"
	"encoding/json"
	"sync"
)

//go:embed package.json
var packageJSON []byte

// Version returns the version in package.json.
func Version() string { return version() }

var version = sync.OnceValue(func() string {
	var manifest struct{ Version string }
	if err := json.Unmarshal(packageJSON, &manifest); err != nil {
		panic("package.json: " + err.Error())
	}
	return manifest.Version
})
