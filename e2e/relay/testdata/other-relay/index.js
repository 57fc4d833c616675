export const inject = ['webServer']

/** @param {any} ctx */
export function apply(ctx) {
  /** @type {import('node:http').RequestListener} */
  const handler = (_, res) => res.end('the other Relay')
  ctx.effect(() => ctx.webServer.register({ kind: 'exact', path: '/plugins/dsh-relay/mcp', handler }))
}
