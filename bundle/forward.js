// Carries one HTTP request to the sidecar and its response back, on a stream that is its own meanwhile.
import { cancel, frame } from './channel.js'
import { answerUnavailable, discardBody, retryableError } from './failure.js'
import { guarded } from './report.js'

/** @typedef {import('node:http').IncomingMessage} Request */
/** @typedef {import('node:http').ServerResponse} Response */
/** @typedef {{route: string, trusted: boolean, afterBatch?: number}} Admission */

/** A body up to this size that Node has already received goes with the head, saving a round trip. */
const INLINE_BYTES = 16 * 1024
/** How long a client may take to send a whole body, and to take one piece of a response. */
const SEND_MS = 60_000
const TAKE_MS = 30_000

const SPACE = 0x20
const LOST = 'The sidecar stopped during the call. A turn that had started goes on.'

/**
 * @param {import('./channel.js').Channel} channel
 * @param {Admission} admission
 * @param {Request} req
 * @param {Response} res
 */
export function forward(channel, admission, req, res) {
  if (channel.usable) new Exchange(channel, req, res).sendHead(admission)
  else answerUnavailable(req, res, 'The sidecar is restarting.')
}

class Exchange {
  #req
  #res
  #stream
  #giveBack
  #sentWhole = false
  /** @type {Buffer[]} the request's body, kept until the response begins */
  #body = []
  /** @type {unknown} the JSON-RPC id, for as long as an error could still end the response */
  #openId
  #isEventStream = false
  /** @type {NodeJS.Timeout | undefined} */
  #sendTimer
  /** @type {NodeJS.Timeout | undefined} */
  #takeTimer

  /**
   * @param {import('./channel.js').Channel} channel
   * @param {Request} req
   * @param {Response} res
   */
  constructor(channel, req, res) {
    this.#req = req
    this.#res = res
    const lane = channel.borrow({ onMessage: (part) => this.#receive(part), onClose: guarded(() => this.#lost()) })
    this.#stream = lane.stream
    this.#giveBack = () => channel.giveBack(lane)
    res.on('close', guarded(() => {
      clearTimeout(this.#sendTimer)
      clearTimeout(this.#takeTimer)
      if (!res.writableEnded) cancel(this.#stream)
    }))
  }

  /** @param {Admission} admission */
  sendHead(admission) {
    const req = this.#req
    const { remoteAddress = '', remotePort = 0 } = req.socket
    const remoteAddr = `${remoteAddress.includes(':') ? `[${remoteAddress}]` : remoteAddress}:${remotePort}`
    const head = { ...admission, method: req.method, url: req.url, headers: req.rawHeaders, remoteAddr }
    const length = req.headers['transfer-encoding'] ? Infinity : Number(req.headers['content-length'] ?? 0)
    if (length <= INLINE_BYTES && req.readableLength === length) {
      const body = req.read() ?? Buffer.alloc(0)
      this.#body.push(body)
      this.#sentWhole = true
      this.#stream.write(frame(JSON.stringify({ ...head, body: body.toString('base64'), end: true })))
    } else {
      this.#stream.write(frame(JSON.stringify(head)))
    }
  }

  /** @param {{read?: true, status?: number, headers?: Record<string, string[]>, body?: string, end?: true}} part */
  #receive({ read, status, headers = {}, body = '', end }) {
    const res = this.#res
    if (res.writableEnded || res.destroyed) return
    if (read) return this.#upload()
    if (status) {
      res.statusCode = status
      for (const [name, values] of Object.entries(headers)) res.setHeader(name, values)
      this.#isEventStream = headers['Content-Type']?.[0]?.startsWith('text/event-stream') ?? false
      if (!end) this.#openId = this.#requestId()
      this.#body = []
    }
    const bytes = Buffer.from(body, 'base64')
    // A JSON response is kept alive with spaces, after which it can still become any answer.
    if (!this.#isEventStream && bytes.some((byte) => byte !== SPACE)) this.#openId = undefined
    if (end) {
      res.end(bytes)
      if (this.#sentWhole) this.#giveBack()
      discardBody(this.#req)
      if (res.writableLength > 0) this.#awaitReader()
    } else if (!body) {
      res.flushHeaders()
    } else if (!res.write(bytes) && !this.#stream.isPaused()) {
      this.#stream.pause()
      this.#awaitReader()
      res.once('drain', () => {
        clearTimeout(this.#takeTimer)
        this.#stream.resume()
      })
    }
  }

  #awaitReader() {
    clearTimeout(this.#takeTimer)
    this.#takeTimer = setTimeout(() => this.#res.destroy(), TAKE_MS).unref()
  }

  #upload() {
    const req = this.#req
    const stream = this.#stream
    this.#sendTimer = setTimeout(guarded(() => this.#tooSlow()), SEND_MS).unref()
    stream.on('drain', () => req.resume())
    req.on('data', guarded((/** @type {Buffer} */ chunk) => {
      if (!this.#res.headersSent) this.#body.push(chunk)
      if (stream.writable && !stream.write(frame(`{"body":"${chunk.toString('base64')}"}`))) req.pause()
    }))
    req.on('end', guarded(() => {
      clearTimeout(this.#sendTimer)
      if (stream.writable) stream.end(frame('{"end":true}'))
    }))
  }

  #tooSlow() {
    const res = this.#res
    if (res.headersSent) res.destroy()
    else res.writeHead(408, { connection: 'close' }).end(`The request's body took over ${SEND_MS / 1000} s to arrive.\n`)
    cancel(this.#stream)
  }

  /** Gives a call that the sidecar left unfinished an answer on which its client can retry. */
  #lost() {
    const res = this.#res
    if (res.writableEnded || res.destroyed) return
    if (!res.headersSent) {
      answerUnavailable(this.#req, res, LOST, this.#requestId())
    } else if (this.#openId !== undefined) {
      const error = retryableError(this.#openId, LOST)
      res.end(this.#isEventStream ? `\n\nevent: message\ndata: ${error}\n\n` : error)
      this.#awaitReader()
    } else {
      res.destroy()
    }
  }

  #requestId() {
    try {
      return JSON.parse(Buffer.concat(this.#body).toString()).id
    } catch {
      return undefined
    }
  }
}
