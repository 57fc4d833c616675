export const inject = ['webServer']

/** @type {import('node:http').RequestListener} */
const handler = (_, res) => res.end('the other Relay')

/** @param {any} ctx */
export function apply(ctx) {
  ctx.effect(() => ctx.webServer.register({ kind: 'exact', path: '/plugins/dsh-relay/mcp', handler }))
}
