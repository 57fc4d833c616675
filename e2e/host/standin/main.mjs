// A stand-in for the Harness's current line, of which no release can be installed for tests.
// Cordis itself is the pinned Harness's; the services are ours.
//
// Usage: node main.mjs VERSION CORDIS BUNDLE CONFIG, with VERSION 0.1.2 or 0.2.3. It prints its URL.
import { createServer } from 'node:http'
import { createRequire } from 'node:module'
import { json } from 'node:stream/consumers'
import { pathToFileURL } from 'node:url'
import { World } from './agents.mjs'
import { connectionOf, controllerOf, PRESET_KEYS, servicesOf } from './services.mjs'

const [version, cordis, bundle, config] = process.argv.slice(2)
const newest = version === '0.2.3'
const { Context } = await import(pathToFileURL(createRequire(import.meta.url).resolve(cordis)))
const root = new Context()
root.baseUrl = pathToFileURL(`${process.env.DSH_HOME}/profiles/web/`).href
const world = new World(root, newest)

const routes = new Map()
const server = createServer((req, res) => {
  const route = routes.get(new URL(req.url, 'http://stand-in').pathname)
  if (!route) res.end('<html>the page</html>')
  else if (newest && route.auth !== 'anonymous') res.writeHead(401).end()
  else route.handler(req, res)
})
await new Promise((resolve) => server.listen({ port: 0, host: '127.0.0.1', backlog: 2048 }, resolve))
const webServer = {
  host: '127.0.0.1',
  port: server.address().port,
  ...(newest && { getOrigin: () => `http://127.0.0.1:${webServer.port}` }),
  register(route) {
    if (routes.has(route.path)) throw new Error('duplicate route')
    routes.set(route.path, route)
    return () => routes.delete(route.path)
  },
}

const services = { webServer, connection: connectionOf(newest), sessionController: controllerOf(world), ...servicesOf(world) }
const mounted = new Map()
const mount = (name) => mounted.set(name, root.plugin((ctx) => void ctx.provide(name, services[name]))).get(name)
for (const name of Object.keys(services)) await mount(name)

// As in the real "minimal", this preset has a file service of its own, outside the sandbox.
await root.extend({ [Symbol('scope')]: PRESET_KEYS.minimal }).isolate('fs').plugin((ctx) => void ctx.provide('fs', {}))
if (newest) root.on('webserver/entry-url', (url, entries) => entries.push({ url: 'http://other.test/', open: true }, { url: `${url}?token=launch`, open: true }))

/** The page's cards: each holds a request until it is answered, declined or its signal aborts. */
const cards = new Map()
for (const event of ['approval/request', 'user-questions/request']) {
  root.on(event, ({ agent, signal }, next) => new Promise((resolve, reject) => {
    cards.set(agent.id, (answer) => resolve(answer ?? next()))
    signal.addEventListener('abort', () => reject(signal.reason))
  }).finally(() => cards.delete(agent.id)))
}

const plugin = await import(pathToFileURL(`${bundle}/bundle/index.js`))
let row = root.plugin(plugin, JSON.parse(config))

/** What a test can do to the stand-in, by POSTing [name, ...arguments] to /stand-in. */
const controls = {
  cards: () => [...cards.keys()],
  answer: (sessionId, answer) => cards.get(sessionId)(answer),
  mount: async (name) => void (await mount(name)),
  unmount: (name) => mounted.get(name).dispose(),
  evict: (sessionId) => world.evict(sessionId),
  move: (sessionId, cwd) => world.agents.get(sessionId).append('workspace-root/change', { cwd }),
  age: (sessionId) => void (world.stored.get(sessionId).formatStatus = 'migration-required'),
  leases: () => world.leases,
  remove: () => row.dispose(),
  async reload(next) {
    await row.dispose()
    row = root.plugin(plugin, next)
  },
  block: (ms) => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms),
  /** Makes every later timer of 10 s or more a hundred times shorter. */
  hurry() {
    const real = globalThis.setTimeout
    globalThis.setTimeout = (callback, ms) => real(callback, ms >= 10_000 ? ms / 100 : ms)
  },
  /** Announces that many megabytes of messages without keeping them, and returns the bytes then held. */
  async flood(megabytes) {
    const data = { message: { content: [{ type: 'text', text: 'x'.repeat(1 << 20) }] } }
    for (let seq = 0; seq < megabytes; seq++) {
      root.emit('session/event', { id: 'flood' }, { type: 'assistant/message', seq, time: 1, data })
      await new Promise(setImmediate)
    }
    globalThis.gc()
    const { heapUsed, arrayBuffers } = process.memoryUsage()
    return heapUsed + arrayBuffers
  },
}
webServer.register({
  path: '/stand-in',
  auth: 'anonymous',
  async handler(req, res) {
    const [name, ...args] = await json(req)
    res.end(JSON.stringify((await controls[name](...args)) ?? null))
  },
})

const stop = async () => {
  await row.dispose()
  process.exit(0)
}
process.on('SIGINT', stop).on('SIGTERM', stop)
// A test that dies closes our stdin.
process.stdin.on('end', stop).resume()
console.log(`http://127.0.0.1:${webServer.port}`)
