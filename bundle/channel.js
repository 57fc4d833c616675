// gRPC with JSON messages over node:http2: all that a go-plugin host needs.
import http2 from 'node:http2'
import net from 'node:net'
import { report } from './report.js'

/** A gRPC message starts with a compression flag and its length. */
const PREFIX_BYTES = 5

/** @typedef {import('node:http2').ClientHttp2Stream} Stream */

/**
 * An HTTP stream, and the hooks of the request that has it at present.
 * @typedef {{stream: Stream, onMessage: (message: any) => void, onClose: () => void}} Lane
 */

const ignore = () => {}

export class Channel {
  #session
  #secret
  #heard = false
  #pinging = false
  /** @type {Lane | undefined} */
  #spare

  /**
   * @param {net.NetConnectOpts} address
   * @param {string} secret
   * @param {() => void} onConnect
   */
  constructor(address, secret, onConnect) {
    this.#secret = secret
    this.#session = http2.connect('http://sidecar', {
      createConnection: () => net.connect(address),
      // At Node's 10 MB a few large messages would make it refuse every other stream.
      maxSessionMemory: 4096,
      peerMaxConcurrentStreams: 1 << 30,
      settings: { initialWindowSize: 256 * 1024, enablePush: false },
    })
    // A broken session closes its streams, and they report it.
    this.#session.on('error', ignore).once('connect', () => {
      if (this.usable) this.#session.setLocalWindowSize(16 << 20)
      onConnect()
    })
    // A sidecar that is stopping waits for every stream to end.
    this.#session.once('goaway', () => this.#spare?.stream.end())
  }

  get usable() {
    return !this.#session.closed && !this.#session.destroyed
  }

  /** Tells whether the sidecar has shown life since the last call, and asks it for more. */
  heardFrom() {
    const heard = this.#heard
    this.#heard = false
    if (!this.#pinging && !this.#session.destroyed) {
      this.#pinging = true
      this.#session.ping((error) => {
        this.#pinging = false
        this.#heard ||= !error
      })
    }
    return heard
  }

  /**
   * Gives a request an HTTP stream: the spare one if it can, since opening one costs more than a quick call.
   * @param {Omit<Lane, 'stream'>} hooks
   * @returns {Lane}
   */
  borrow(hooks) {
    const spare = this.#spare
    this.#spare = undefined
    if (spare?.stream.writable && !spare.stream.closed) return Object.assign(spare, hooks)
    /** @type {Lane} */
    const lane = { ...hooks, stream: this.open('HTTP', (message) => lane.onMessage(message)).on('close', () => lane.onClose()) }
    return lane
  }

  /** @param {Lane} lane one that has nothing more to carry in either direction */
  giveBack(lane) {
    Object.assign(lane, { onMessage: ignore, onClose: ignore })
    if (this.#spare || !this.usable || lane.stream.isPaused()) lane.stream.end().resume()
    else this.#spare = lane
  }

  /**
   * Opens a two-way stream. It ends with 'close', whatever the reason.
   * @param {'Control' | 'HTTP'} method
   * @param {(message: any) => void} onMessage
   */
  open(method, onMessage) {
    const stream = this.#session.request({
      ':method': 'POST',
      ':path': `/cordis.Sidecar/${method}`,
      'content-type': 'application/grpc+json',
      'channel-secret': this.#secret,
    })
    const read = messageReader(onMessage)
    return stream
      .on('error', ignore)
      .on('end', () => stream.close())
      .on('data', (/** @type {Buffer} */ chunk) => {
        this.#heard = true
        try {
          read(chunk)
        } catch (error) {
          report(error)
          cancel(stream)
        }
      })
  }
}

/**
 * Ends a stream now, which cancels its context in the sidecar.
 * @param {Stream} stream
 */
export function cancel(stream) {
  // close() would wait for unsent data, which a sidecar that is not reading never takes.
  stream.destroy(new Error('cancelled'))
}

/** @param {string} json */
export function frame(json) {
  const bytes = Buffer.allocUnsafe(PREFIX_BYTES + Buffer.byteLength(json))
  bytes[0] = 0
  bytes.writeUInt32BE(bytes.length - PREFIX_BYTES, 1)
  bytes.write(json, PREFIX_BYTES)
  return bytes
}

/** @param {(message: any) => void} onMessage */
function messageReader(onMessage) {
  /** @type {Buffer[]} */
  let chunks = []
  let held = 0
  let needed = PREFIX_BYTES
  return (/** @type {Buffer} */ chunk) => {
    chunks.push(chunk)
    held += chunk.length
    if (held < needed) return
    let rest = chunks.length === 1 ? chunk : Buffer.concat(chunks)
    for (;;) {
      needed = PREFIX_BYTES + (rest.length < PREFIX_BYTES ? 0 : rest.readUInt32BE(1))
      if (rest.length < needed) break
      onMessage(JSON.parse(rest.toString('utf8', PREFIX_BYTES, needed)))
      rest = rest.subarray(needed)
    }
    chunks = rest.length ? [rest] : []
    held = rest.length
  }
}
