#!/bin/sh
# Has each client's own CLI read back the entry that setup wrote, in a scratch home and without a login.
# Usage: check-clients.sh DSH_MCP; claude, codex, gemini and opencode are taken from PATH.
set -eu
program=$1
clients=$(cd "$(dirname "$0")/../clients" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

isolated() {
  env -i HOME="$scratch" PATH="$PATH" DO_NOT_TRACK=1 DISABLE_TELEMETRY=1 DISABLE_AUTOUPDATER=1 \
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 OPENCODE_DISABLE_AUTOUPDATE=1 OPENCODE_DISABLE_MODELS_FETCH=1 \
    OPENCODE_DISABLE_DEFAULT_PLUGINS=1 npm_config_offline=true "$@" </dev/null
}

mkdir .codex .gemini
printf 'check_for_update_on_startup = false\n[analytics]\nenabled = false\n[features]\nremote_plugin = false\n' >.codex/config.toml
echo '{"privacy":{"usageStatisticsEnabled":false},"general":{"enableAutoUpdate":false,"enableAutoUpdateNotification":false}}' >.gemini/settings.json

failed=0
expect() {
  wanted=$1
  shift
  if output=$(isolated "$@" 2>&1) && printf '%s' "$output" | grep -qF "$wanted"; then
    echo "ok: $*"
  else
    printf 'FAILED: %s\n%s\n' "$*" "$output"
    failed=1
  fi
}

for client in codex claude gemini opencode; do
  isolated "$program" setup "$client" --yes --no-check >/dev/null
  expect "$scratch/.dsh/mcp/profiles/web/bin/dsh-mcp" "$client" mcp list
done

isolated "$program" setup codex --remove --yes >/dev/null
expect dsh-mcp codex plugin marketplace add "$clients"
expect dsh-mcp codex plugin add dsh-mcp@dsh-mcp
expect bridge.mjs codex mcp list
exit $failed
