// Tools that one sidecar serves to agents. They go when it does, so that no call waits for it.
import { unavailable } from './refusal.js'
import { guarded } from './report.js'

/** How long the sidecar may take over one call. */
const REPLY_MS = 30_000

/** @typedef {{text: string, isError?: boolean, endTurn?: boolean}} Reply */

/** @type {Reply} */
const UNANSWERED = { text: 'The call got no answer. Try it again.', isError: true }

export class Offers {
  /** @type {Map<number, {sessionId: string, name: string, remove: () => void}>} */
  #offered = new Map()
  /** @type {Map<number, (reply: Reply) => void>} */
  #waiting = new Map()
  #lastUse = 0
  #harness
  #send

  /**
   * @param {import('./harness.js').Harness} harness
   * @param {(use: object) => void} send
   */
  constructor(harness, send) {
    this.#harness = harness
    this.#send = send
  }

  /**
   * @param {{offer: number, tool: {sessionId: string, name: string, description: string, parameters: object}}} request
   * @param {AbortSignal} signal
   */
  async offer({ offer, tool: { sessionId, name, description, parameters } }, signal) {
    const tools = (await this.#harness.line.wake(sessionId)).ctx?.get('tools')
    if (typeof tools?.register !== 'function') throw unavailable('tools.register')
    signal.throwIfAborted()
    for (const [earlier, tool] of this.#offered) if (tool.sessionId === sessionId && tool.name === name) this.withdraw(earlier)
    const remove = tools.register({
      name, description, parameters,
      output: { schema: { type: 'string' }, render: (/** @type {unknown} */ _, /** @type {string} */ text) => [{ type: 'text', text }] },
      execute: (/** @type {unknown} */ args, /** @type {any} */ exec) => this.#use(offer, args, exec),
    })
    this.#offered.set(offer, { sessionId, name, remove: guarded(remove) })
  }

  /** @param {number} offer */
  withdraw(offer) {
    this.#offered.get(offer)?.remove()
    this.#offered.delete(offer)
  }

  /** @param {{use: number, reply: Reply}} answer */
  reply({ use, reply }) {
    this.#waiting.get(use)?.(reply)
  }

  close() {
    for (const offer of this.#offered.keys()) this.withdraw(offer)
    for (const settle of this.#waiting.values()) settle(UNANSWERED)
  }

  /**
   * @param {number} offer
   * @param {unknown} args
   * @param {any} exec
   */
  async #use(offer, args, exec) {
    const id = ++this.#lastUse
    const giveUp = () => this.reply({ use: id, reply: UNANSWERED })
    const timer = setTimeout(giveUp, REPLY_MS).unref()
    exec.signal.addEventListener('abort', giveUp)
    /** @type {Reply} */
    const { text, isError, endTurn } = await new Promise((resolve) => {
      this.#waiting.set(id, resolve)
      this.#send({ id, offer, arguments: args })
    })
    clearTimeout(timer)
    exec.signal.removeEventListener('abort', giveUp)
    this.#waiting.delete(id)
    if (isError) throw new Error(text)
    if (endTurn) exec.concludeTurn()
    return text
  }
}
