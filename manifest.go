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

//go:embed dsh.bundle
var bundleJSON []byte

// PluginHandshake is what the shim and the sidecar must agree on before they talk.
type PluginHandshake struct {
	CookieKey       string
	CookieValue     string
	ProtocolVersion uint
}

// Handshake returns the handshake in dsh.bundle.
func Handshake() PluginHandshake {
	var manifest struct{ Handshake PluginHandshake }
	if err := json.Unmarshal(bundleJSON, &manifest); err != nil {
		panic("dsh.bundle: " + err.Error())
	}
	return manifest.Handshake
}

//go:embed clients/dsh-mcp/skills/delegate-to-dsh/SKILL.md
var skill string

// Skill returns the text of the Skill that tells a client's agent how to delegate.
func Skill() string { return skill }
