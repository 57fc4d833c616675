// The control stream: host calls come in; their replies and the notices go out, in order.
import { hostCalls } from './calls.js'
import { frame } from './channel.js'
import { Offers } from './offers.js'
import { refusalOf, unavailable } from './refusal.js'
import { guarded, report } from './report.js'

/** The most that may wait for a slow sidecar. Past it notices are dropped, and a reset follows. */
const BACKLOG_BYTES = 16 << 20

/** @typedef {Record<string, (args: any) => unknown>} Calls */

export class Control {
  /** @type {Promise<void>} */
  ended
  #stream
  #harness
  #ownCalls
  #offers
  /** @type {string[]} notices of this macrotask, encoded */
  #batch = []
  #batchChars = 0
  #batchesSent = 0
  #dropping = false
  /** The largest batch that may still wait. One long answer is no sign of a slow sidecar. */
  #largestBytes = 0
  /** @type {Set<number>} */
  #watchers = new Set()
  /** @type {Map<number, AbortController>} */
  #calls = new Map()

  /**
   * @param {import('./channel.js').Channel} channel
   * @param {object} facts
   * @param {import('./harness.js').Harness} harness
   * @param {Calls} ownCalls the calls that concern the activation, not the Harness
   */
  constructor(channel, facts, harness, ownCalls) {
    this.#harness = harness
    this.#offers = new Offers(harness, (use) => {
      this.#flush()
      this.#write(JSON.stringify({ use }))
    })
    this.#ownCalls = /** @type {Calls} */ ({
      ...ownCalls,
      withdrawTool: ({ offer }) => this.#offers.withdraw(offer),
      replyTool: (answer) => this.#offers.reply(answer),
      unwatch: ({ watcher }) => {
        this.#watchers.delete(watcher)
        if (this.#watchers.size === 0) harness.feed.unsubscribe(this.#notify)
      },
    })
    this.#stream = channel.open('Control', (call) => {
      if (call.cancel) this.#calls.get(call.id)?.abort()
      else this.#serve(call).catch(report)
    })
    this.#stream.on('drain', guarded(() => {
      if (!this.#dropping) return
      this.#dropping = false
      this.#writeBatch(JSON.stringify(harness.feed.opening()))
    }))
    this.ended = new Promise((resolve) => this.#stream.once('close', resolve))
    this.#write(JSON.stringify(facts))
  }

  /** Sends the notices that wait, and returns how many batches the sidecar must have to be up to date. */
  sendNotices() {
    this.#flush()
    return this.#batchesSent
  }

  /** Asks the sidecar to drain and exit. */
  dispose() {
    this.#flush()
    this.#write('{"dispose":true}')
  }

  /** Lets go of the Harness once the sidecar is gone. */
  close() {
    this.#stream.destroy()
    this.#harness.feed.unsubscribe(this.#notify)
    for (const call of this.#calls.values()) call.abort()
    this.#offers.close()
  }

  /** @param {{id: number, method: string, args?: any}} call */
  async #serve({ id, method, args = {} }) {
    const own = this.#ownCalls[method]
    const cancelled = new AbortController()
    const run = () => {
      if (own) return own(args)
      // A caller that has given up must not have its prompt sent after all.
      cancelled.signal.throwIfAborted()
      if (method === 'watch') return this.#watch(args.watcher)
      if (method === 'offerTool') return this.#offers.offer(args, cancelled.signal)
      const call = hostCalls[method]
      if (!call) throw unavailable(`host call "${method}"`)
      return call(this.#harness, args, cancelled.signal)
    }
    this.#calls.set(id, cancelled)
    let reply
    try {
      if (!own && this.#harness.mounting) await this.#harness.mounting
      // A value that is ready leaves in the same tick, so no notice can come between.
      let value = this.#harness.booting && method !== 'watch' && !own ? this.#harness.retryAfterBoot(run) : run()
      if (value instanceof Promise) value = await value
      reply = JSON.stringify({ id, value: value ?? null })
    } catch (error) {
      reply = JSON.stringify({ id, error: refusalOf(error) })
    }
    this.#calls.delete(id)
    this.#flush()
    this.#write(reply)
  }

  /** @param {number} watcher */
  #watch(watcher) {
    this.#watchers.add(watcher)
    this.#harness.feed.subscribe(this.#notify)
    return this.#harness.feed.opening()
  }

  #notify = (/** @type {object} */ notice) => {
    if (this.#dropping) return
    const json = JSON.stringify(notice)
    if (this.#batch.push(json) === 1) setImmediate(this.#flush)
    this.#batchChars += json.length
    if (this.#batchChars > 1 << 20) this.#flush()
  }

  #flush = guarded(() => {
    if (this.#batch.length === 0) return
    const waiting = this.#stream.writableLength
    this.#writeBatch(`[${this.#batch.join(',')}]`)
    this.#largestBytes = Math.max(Math.min(this.#largestBytes, waiting), this.#stream.writableLength - waiting)
    this.#batch = []
    this.#batchChars = 0
    this.#dropping ||= this.#stream.writableLength - this.#largestBytes > BACKLOG_BYTES
  })

  /** @param {string} notices a JSON array */
  #writeBatch(notices) {
    this.#batchesSent++
    this.#write(`{"notices":${notices}}`)
  }

  /** @param {string} json */
  #write(json) {
    if (this.#stream.writable) this.#stream.write(frame(json))
  }
}
