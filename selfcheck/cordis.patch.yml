# The Harness's own MCP client, on the main bundle's stdio bridge. The bridge reads the port and the
# selfcheck's limited token from this profile's endpoint file, so neither is written here.
- insert:
    - id: mcp-dsh-selfcheck
      name: '@deepseek-ai/dsh-mcp-client'
      # The loader evaluates this many times; the symbol makes it speak once.
      disabled: !!js |
        !process.getBuiltinModule('fs').existsSync(new URL('node_modules/@local/dsh-mcp-server', ctx.baseUrl))
          && (globalThis[Symbol.for('dsh-mcp-selfcheck.off')] ??=
            !console.error('[dsh-mcp] The selfcheck is off: it needs the bundle @local/dsh-mcp-server in the same profile.'))
      config:
        serverName: dsh
        transport: stdio
        command: !!js process.execPath
        args:
          - !!js process.getBuiltinModule('url').fileURLToPath(new URL('node_modules/@local/dsh-mcp-server/bin/dsh-mcp-stdio.mjs', ctx.baseUrl))
          - --selfcheck
          - --profile
          - !!js decodeURIComponent(ctx.baseUrl.split('/').findLast(Boolean))
        env:
          DSH_HOME: !!js dshHomePath()
          # In a desktop build, execPath is the app and not Node.
          ELECTRON_RUN_AS_NODE: '1'
        toolCallTimeoutMs: 120000
        failOnStartupError: false
        reconnect:
          # About 12 minutes, to outlast the first build of a sidecar installed from source.
          maxAttempts: 30
