/**
 * Whether the Harness's own connection trust admits a request as its owner's. A Harness that has
 * no way to say so, as on the old line, admits nobody.
 * @param {import('./harness.js').Context} ctx
 * @param {import('node:http').IncomingMessage} req
 */
export function isTrusted(ctx, req) {
  try {
    const connection = ctx.get('connection')
    if (typeof connection?.admit === 'function') {
      const { peer, rejection } = connection.admit(req)
      // The viewer of a shared session is a peer too.
      return Boolean(peer) && !rejection && (peer.principal === undefined || peer.principal.kind === 'owner')
    }
    return typeof connection?.requestRejection === 'function' && connection.requestRejection(req) === undefined
  } catch {
    return false
  }
}
