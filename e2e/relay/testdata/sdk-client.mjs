// Finds the route from a descriptor and calls it with the official SDK, which holds every result,
// errors too, to the tool's output schema. Arguments: the descriptor, and JSON of [tool, arguments] pairs.
import { readFileSync } from 'node:fs'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'

const [descriptor, calls] = process.argv.slice(2)
const { mcpUrl, tokenFilePath } = JSON.parse(readFileSync(descriptor, 'utf8'))
const headers = { Authorization: `Bearer ${readFileSync(tokenFilePath, 'utf8').trim()}`, 'X-DSH-Relay-Principal': 'local-user' }

const client = new Client({ name: 'sdk-client', version: '1' })
await client.connect(new StreamableHTTPClientTransport(new URL(mcpUrl), { requestInit: { headers } }))
await client.listTools()
const results = await Promise.all(JSON.parse(calls).map(([name, args]) => client.callTool({ name, arguments: args })))
console.log(JSON.stringify(results))
await client.close()
