//go:build unix

package clients_test

import (
	"encoding/json"
	"fmt"
)

const (
	madeUpKey = "made-up-key"
	task      = "Have DSH do it."
)

// program is a client, with what keeps it offline and points it at the scripted model.
type program struct {
	name string
	// files are its settings by their paths in the home, before setup adds to them.
	files func(modelURL, project string) map[string]string
	env   func(modelURL string) []string
	// setup is the flags for dsh-mcp setup, and headless the arguments that come before a task.
	setup, headless []string
}

func asJSON(value object) string {
	encoded, _ := json.MarshalIndent(value, "", "  ") // The tests pass plain values.
	return string(encoded)
}

var claude = program{
	name: "claude", headless: []string{"--allowedTools", "mcp__dsh,mcp__plugin_dsh-mcp_dsh", "-p"},
	files: func(_, project string) map[string]string {
		return map[string]string{".claude.json": asJSON(object{
			"hasCompletedOnboarding": true, "theme": "dark", "customApiKeyResponses": object{"approved": []string{madeUpKey}},
			"projects": object{project: object{"hasTrustDialogAccepted": true}},
		})}
	},
	env: func(modelURL string) []string {
		return []string{"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "ANTHROPIC_BASE_URL=" + modelURL, "ANTHROPIC_API_KEY=" + madeUpKey}
	},
}

const codexSettings = `model = "scripted"
model_provider = "scripted"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
# By default its first turn goes without the tools of a server that takes over a second to start.
mcp_optional_startup_grace_ms = 120000

[analytics]
enabled = false

[feedback]
enabled = false

[features]
remote_plugin = false
apps = false
daemon_auto_start = false
daemon_updates = false
api_key_model_discovery = false
model_catalog_lookup = false

[model_providers.scripted]
name = "scripted"
base_url = "%s/v1"
env_key = "SCRIPTED_KEY"

[projects.%q]
trust_level = "trusted"
`

var codex = program{
	name: "codex", setup: []string{"--trust"}, headless: []string{"exec"},
	files: func(modelURL, project string) map[string]string {
		return map[string]string{".codex/config.toml": fmt.Sprintf(codexSettings, modelURL, project)}
	},
	env: func(string) []string { return []string{"SCRIPTED_KEY=" + madeUpKey} },
}

var gemini = program{
	name: "gemini", setup: []string{"--trust"}, headless: []string{"-m", "gemini-2.5-pro", "-p"},
	files: func(_, project string) map[string]string {
		return map[string]string{
			".gemini/trustedFolders.json": asJSON(object{project: "TRUST_FOLDER"}),
			".gemini/settings.json": asJSON(object{
				"privacy":  object{"usageStatisticsEnabled": false},
				"general":  object{"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
				"security": object{"auth": object{"selectedType": "gemini-api-key"}},
			}),
		}
	},
	env: func(modelURL string) []string {
		return []string{"GEMINI_API_KEY=" + madeUpKey, "GOOGLE_GEMINI_BASE_URL=" + modelURL}
	},
}

var openCode = program{
	name: "opencode", headless: []string{"run", "--pure"},
	files: func(modelURL, _ string) map[string]string {
		return map[string]string{".config/opencode/opencode.json": asJSON(object{
			"autoupdate": false, "share": "disabled", "enabled_providers": []string{"scripted"}, "model": "scripted/model",
			"provider": object{"scripted": object{
				"npm": "@ai-sdk/anthropic", "options": object{"baseURL": modelURL + "/v1", "apiKey": madeUpKey}, "models": object{"model": object{}},
			}},
		})}
	},
	env: func(string) []string {
		return []string{"OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_DEFAULT_PLUGINS=1", "OPENCODE_DISABLE_LSP_DOWNLOAD=1"}
	},
}
