# A profile's patch replaces a row's whole config, so every default lives in the sidecar.
- insert:
    - id: dsh-mcp-server
      name: '@local/dsh-mcp-server'
