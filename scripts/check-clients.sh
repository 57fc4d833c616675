#!/bin/sh
# Has each client's own CLI read back, and where it can launch, the entry that setup wrote.
# It uses a scratch home, and needs neither a login nor a Harness.
# Run "make build" first. claude, codex, gemini and opencode are taken from PATH.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
program=$root/bin/dsh-mcp
clients=$root/clients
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
# Gemini CLI starts no server in a folder that its user has not trusted.
printf '{"%s":"TRUST_FOLDER"}\n' "$(pwd -P)" >.gemini/trustedFolders.json

failed=0
expect() {
  wanted=$1
  shift
  if output=$(isolated "$@" 2>&1) && printf '%s' "$output" | grep -qE "$wanted"; then
    echo "ok: $*"
  else
    printf 'FAILED: %s\n%s\n' "$*" "$output"
    failed=1
  fi
}

# Codex's mcp commands launch nothing, but its app server does. It is given a minute to answer.
cat >codex-tools <<'END'
: >replies
{
  echo '{"id":1,"method":"initialize","params":{"clientInfo":{"name":"check","version":"1"}}}'
  echo '{"id":2,"method":"mcpServerStatus/list","params":{}}'
  for _ in $(seq 60); do grep -q '"id":2' replies || sleep 1; done
} | codex app-server >replies
cat replies
END

for client in codex claude gemini opencode; do
  echo "$client $(isolated "$client" --version 2>/dev/null)"
  isolated "$program" setup "$client" --yes --no-check >/dev/null
done
expect "command: $scratch/.dsh/mcp/profiles/web/bin/dsh-mcp" codex mcp get dsh
expect 'tool_timeout_sec: 86400' codex mcp get dsh
expect dsh_run_prompt sh codex-tools
expect 'dsh: .* Connected' claude mcp list
expect 'dsh: .* Connected' gemini mcp list
expect '✓ dsh .*connected' opencode mcp list

for client in codex claude gemini opencode; do
  isolated "$program" setup "$client" --remove --yes >/dev/null
  expect 'No MCP servers configured' "$client" mcp list
done

expect 'Added marketplace' codex plugin marketplace add "$clients"
expect 'Added plugin' codex plugin add dsh-mcp@dsh-mcp
mkdir -p .dsh/profiles/web/node_modules/@local
ln -s "$root" .dsh/profiles/web/node_modules/@local/dsh-mcp-server
expect dsh_run_prompt sh codex-tools
expect delegate-to-dsh codex debug prompt-input
expect 'Validation passed' claude plugin validate --strict "$clients/dsh-mcp/skills"
exit $failed
