- insert:
    - id: harness-relay-mcp
      name: harness-relay-mcp
