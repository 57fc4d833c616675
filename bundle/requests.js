// The open approvals and questions. They are kept here, so that they outlast any sidecar.
import { Refusal } from './refusal.js'
import { guarded } from './report.js'

/** How long a request that nobody else will answer waits for a sidecar to come back. */
const UNWATCHED_MS = 15_000

/**
 * @typedef {{key: string, verdict: string, replies?: {id: string, selected: string[] | null, custom?: string}[]}} Answer
 * @typedef {object} OpenRequest
 * @property {string} sessionId
 * @property {{key: string, approvalId?: string, questions?: unknown[], [field: string]: unknown}} request as in cordis.Request
 * @property {(outcome: string, answer?: object) => unknown} settle gives the Harness our answer
 * @property {() => void} [pass] set once every other answerer has declined
 */

export function notPending() {
  return new Refusal('not-pending', 'the request is no longer open')
}

export class Requests {
  /** @type {Map<string, OpenRequest>} */
  #open = new Map()
  #watched = false
  /** @type {NodeJS.Timeout | undefined} */
  #unwatchedTimer
  #notify

  /** @param {(notice: object) => void} notify */
  constructor(notify) {
    this.#notify = notify
  }

  /** @param {OpenRequest} entry a new request, or a changed one */
  open(entry) {
    this.#open.set(entry.request.key, entry)
    this.#notify(announcement(entry))
    if (entry.pass) this.setWatched(this.#watched)
  }

  /**
   * @param {string} key
   * @param {string} outcome
   */
  close(key, outcome) {
    const entry = this.#open.get(key)
    if (!entry) return
    this.#open.delete(key)
    this.#notify({ kind: 'settled', sessionId: entry.sessionId, key, outcome })
  }

  /** Forgets every request, for a line that is about to replay those still open. */
  clear() {
    this.#open.clear()
  }

  announcements() {
    return [...this.#open.values()].map(announcement)
  }

  /** @param {Answer} answer */
  async answer({ key, verdict, replies = [] }) {
    const entry = this.#open.get(key)
    if (!entry) throw notPending()
    if (verdict === 'pass') return entry.pass?.()
    const isQuestion = entry.request.questions !== undefined
    /** @type {Record<string, string>} */
    const outcomes = isQuestion ? { reply: 'answered', refuse: 'cancelled' } : { allow: 'allowed-once', refuse: 'rejected' }
    const outcome = outcomes[verdict]
    if (!outcome) throw new Refusal('bad-response', `"${verdict}" does not settle ${isQuestion ? 'a question' : 'an approval'}`)
    const answers = replies.map((reply) => ({ ...reply, selected: reply.selected ?? [] }))
    await entry.settle(outcome, verdict === 'reply' ? { answers } : undefined)
    this.close(key, outcome)
  }

  /** @param {boolean} watched */
  setWatched(watched) {
    this.#watched = watched
    clearTimeout(this.#unwatchedTimer)
    if (!watched) this.#unwatchedTimer = setTimeout(guarded(() => this.passUnattended()), UNWATCHED_MS).unref()
  }

  passUnattended() {
    for (const entry of this.#open.values()) entry.pass?.()
  }
}

/** @param {OpenRequest} entry */
function announcement({ sessionId, request, pass }) {
  return { kind: 'asked', sessionId, request: { ...request, unattended: pass !== undefined } }
}
