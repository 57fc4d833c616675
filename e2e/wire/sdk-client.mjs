// Connects the official TypeScript SDK as the first argument says, makes its calls, and prints
// what it saw as one JSON object.

/**
 * @typedef {object} Plan
 * @property {1 | 2} sdk the major version
 * @property {string} name the client's
 * @property {string} [url] for HTTP, with the token in TOKEN
 * @property {string[]} [command] for stdio
 * @property {{name: string, arguments: object}[]} calls
 */

/** @type {Plan} */
const plan = JSON.parse(process.argv[2] ?? '')

const { Client, StreamableHTTPClientTransport, StdioClientTransport } = Object.assign({}, ...(await Promise.all(
  (plan.sdk === 1
    ? ['sdk/client/index.js', 'sdk/client/streamableHttp.js', 'sdk/client/stdio.js']
    : ['client', 'client/stdio']
  ).map((path) => import(`@modelcontextprotocol/${path}`)),
)))

const [command, ...args] = plan.command ?? []
const transport = plan.url
  ? new StreamableHTTPClientTransport(new URL(plan.url), { requestInit: { headers: { authorization: `Bearer ${process.env.TOKEN}` } } })
  : new StdioClientTransport({ command, args })

/** @type {Record<'errors' | 'forms' | 'progress' | 'results', unknown[]>} */
const seen = { errors: [], forms: [], progress: [], results: [] }
const client = new Client(
  { name: plan.name, version: '1.0' },
  { capabilities: { elicitation: {} }, versionNegotiation: { mode: 'auto', probe: { timeoutMs: 60_000 } } },
)
// oxlint-disable-next-line prefer-add-event-listener -- The SDK has only this property.
client.onerror = (/** @type {Error} */ error) => seen.errors.push(error.message)
if (plan.sdk === 2) {
  client.setRequestHandler('elicitation/create', (/** @type {any} */ request) => {
    seen.forms.push(request.params.message)
    return { action: 'accept', content: { decision: 'allow' } }
  })
}

await client.connect(transport)
// From here on the SDK checks results against any output schemas.
const { tools } = await client.listTools()
const options = { onprogress: (/** @type {any} */ progress) => seen.progress.push(progress.message) }
for (const call of plan.calls) {
  // oxlint-disable-next-line no-await-in-loop -- The calls are a sequence.
  seen.results.push(await (plan.sdk === 1 ? client.callTool(call, undefined, options) : client.callTool(call, options)))
}
const resource = client.getServerCapabilities().resources && (await client.readResource({ uri: 'dsh://status' })).contents[0].text
console.log(JSON.stringify({ revision: client.getNegotiatedProtocolVersion?.(), server: client.getServerVersion(), tools: tools.length, resource, ...seen }))
await client.close()
