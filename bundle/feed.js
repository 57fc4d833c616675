// Turns what happens in the Harness into the notices of cordis/notice.go.
import { guarded } from './report.js'
import { Requests } from './requests.js'
import { headerOf, trimEvent } from './trim.js'

/** The least time between two signs that a session's model is still writing. */
const STREAMING_MS = 500

/** @typedef {(notice: object) => void} Subscriber */

export class Feed {
  /** @type {Subscriber | undefined} */
  #subscriber
  /** @type {Map<string, number>} */
  #streamedAt = new Map()
  /** @type {Map<string, number>} the number of each live session's newest turn */
  #lastTurn = new Map()
  #harness

  /** @param {import('./harness.js').Harness} harness */
  constructor(harness) {
    this.#harness = harness
    this.requests = new Requests((notice) => this.#subscriber?.(notice))
    /** @type {Record<string, (...args: any[]) => void>} */
    const listeners = {
      'session/event': (session, event) => {
        if (event.type === 'assistant/chunk') return this.#streaming(session.id, event.time)
        if (event.type === 'turn/start') this.#lastTurn.set(session.id, event.data.turn)
        harness.outcomes.noteLogged(session, event)
        const trimmed = trimEvent(session.id, event)
        if (trimmed) this.#subscriber?.({ kind: 'event', sessionId: session.id, event: trimmed })
      },
      'agent/assistant-stream': ({ agent }) => this.#streaming(agent.id, Date.now()),
      'agent/status': ({ agent, status }) => this.#subscriber?.({ kind: 'status', sessionId: agent.id, running: status === 'running' }),
      'goal/changed': ({ agent }) => this.workChanged(agent.id),
      'session/created': (session) => this.#subscriber?.(this.#live(session)),
      'session/disposed': (session) => {
        this.#streamedAt.delete(session.id)
        this.#lastTurn.delete(session.id)
        this.#subscriber?.({ kind: 'cold', sessionId: session.id })
      },
    }
    for (const [event, listener] of Object.entries(listeners)) harness.listen(event, guarded(listener))
  }

  /** @param {Subscriber} subscriber */
  subscribe(subscriber) {
    this.#subscriber = subscriber
    this.requests.setWatched(true)
  }

  /** @param {Subscriber} subscriber */
  unsubscribe(subscriber) {
    if (this.#subscriber !== subscriber) return
    this.#subscriber = undefined
    this.requests.setWatched(false)
  }

  /**
   * The number of a session's newest turn, or 0 if none has begun since it woke.
   * @param {string} sessionId
   */
  lastTurn(sessionId) {
    return this.#lastTurn.get(sessionId) ?? 0
  }

  /**
   * Says that a session's work has changed. Those above it are named too, since the sidecar may
   * have forgotten a subagent that has left.
   * @param {string} sessionId
   */
  workChanged(sessionId) {
    for (const id of this.#harness.subagents.lineage(sessionId)) this.#subscriber?.({ kind: 'work', sessionId: id })
  }

  /** The notices that bring a watcher who knows nothing up to date. */
  opening() {
    /** @type {any[]} */
    const sessions = this.#harness.ctx.get('sessions')?.list() ?? []
    return [{ kind: 'reset' }, ...sessions.map((session) => this.#live(session)), ...this.requests.announcements()]
  }

  /** Tells the subscriber to start afresh. */
  reset() {
    if (this.#subscriber) for (const notice of this.opening()) this.#subscriber(notice)
  }

  /** @param {any} session */
  #live(session) {
    const running = this.#harness.liveAgent(session.id)?.status === 'running'
    return { kind: 'live', sessionId: session.id, header: headerOf(session), running }
  }

  /**
   * @param {string} sessionId
   * @param {number} time
   */
  #streaming(sessionId, time) {
    if (Math.abs(time - (this.#streamedAt.get(sessionId) ?? 0)) < STREAMING_MS) return
    this.#streamedAt.set(sessionId, time)
    this.#subscriber?.({ kind: 'event', sessionId, event: { type: 'assistant/streaming', time } })
  }
}
