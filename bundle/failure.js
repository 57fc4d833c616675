// The only answers that the shim gives itself: those for which it has no sidecar.

/** @typedef {import('node:http').IncomingMessage} Request */
/** @typedef {import('node:http').ServerResponse} Response */

/** How long the rest of a refused upload is discarded, so that its sender can read the refusal. */
const DISCARD_MS = 10_000

/**
 * @param {unknown} id the JSON-RPC request's, if known
 * @param {string} cause
 */
export function retryableError(id, cause) {
  const message = `dsh-mcp is unavailable; try again. ${cause}`.trim()
  return JSON.stringify({ jsonrpc: '2.0', id: id ?? null, error: { code: -32000, message, data: { retryable: true } } })
}

/**
 * @param {Request} req
 * @param {Response} res
 * @param {string} cause may name local paths, so only a local peer is told
 * @param {unknown} [id]
 */
export function answerUnavailable(req, res, cause, id) {
  const local = /^(::1$|(::ffff:)?127\.)/.test(req.socket.remoteAddress ?? '')
  res.writeHead(503, { 'content-type': 'application/json', 'retry-after': '1' })
  res.end(retryableError(id, local ? cause : ''))
  discardBody(req)
}

/** @param {Request} req one that has been answered */
export function discardBody(req) {
  req.removeAllListeners('data').resume()
  if (req.complete) return
  const { socket } = req
  const timer = setTimeout(() => socket.destroy(), DISCARD_MS).unref()
  req.once('end', () => clearTimeout(timer))
}
