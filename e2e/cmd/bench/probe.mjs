// The benchmark's instrument inside each Harness, with or without the bundle.
export const name = 'bench-probe'
export const inject = ['webServer']

/** @param {any} ctx */
export function apply(ctx) {
  /** @type {Map<string, PromiseWithResolvers<object>>} */
  const ends = new Map()
  /** @param {string} id */
  const endOf = (id) => ends.get(id) ?? /** @type {PromiseWithResolvers<object>} */ (ends.set(id, Promise.withResolvers()).get(id))

  // It listens first, so that the bundle's listener counts as coming after the turn's end.
  ctx.on('session/event', (/** @type {any} */ session, /** @type {any} */ event) => {
    if (event.type === 'turn/end') endOf(session.id).resolve({ at: performance.now(), reason: event.data.reason.kind })
  }, { prepend: true })

  /** @type {Record<string, (request: any) => unknown>} */
  const routes = {
    '/bench/bare': ({ id }) => ({ jsonrpc: '2.0', id, result: {} }),
    '/bench/clock': () => performance.now(),
    '/bench/ended': ({ sessionId }) => endOf(sessionId).promise,
  }
  for (const [path, answer] of Object.entries(routes)) {
    /** @type {import('node:http').RequestListener} */
    const handler = (req, res) => {
      let body = ''
      req.on('data', (chunk) => (body += chunk)).on('end', async () => {
        res.setHeader('Content-Type', 'application/json').end(JSON.stringify(await answer(JSON.parse(body))))
      })
    }
    ctx.effect(() => ctx.webServer.register({ kind: 'exact', path, handler }))
  }
}
