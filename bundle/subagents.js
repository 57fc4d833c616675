// The subagents that are in memory or still owe a report, and the stopping of them.
import { guarded } from './report.js'

/**
 * @typedef {object} Subagent
 * @property {string} id
 * @property {string[]} ancestors its parent first
 * @property {Set<string>} runs begun and not yet reported to the parent
 * @property {NodeJS.Timeout} [settling] set for a while after it has gone idle
 * @property {Set<string>} [stopped] set by a stop, to the prompts that then waited in the session
 */

/** How long an idle subagent with messages in its inbox may take to report, before it counts as parked. */
const SETTLING_MS = 2000

/** How many subagents' ancestors are remembered. Later lines can wake one whose parent has left. */
const REMEMBERED = 10_000

/**
 * Frozen, or the old line loses the turn/end of a turn whose model has not begun to answer: fetch
 * adds a stack to the abort's cause, and the log then rejects it.
 */
export const BY_USER = Object.freeze({ kind: 'user' })

/** @param {any} agent */
export const pendingOf = ({ inbox }) => /** @type {any[]} */ ([...inbox.nextStep, ...inbox.nextTurn])

export class Subagents {
  /** @type {Map<string, Subagent>} */
  #known = new Map()
  /** @type {Map<string, string[]>} */
  #ancestors = new Map()
  /** @type {WeakMap<object, Set<string>>} agents that a dropped report may wake, with their parked prompts */
  #disturbed = new WeakMap()
  #harness

  /** @param {import('./harness.js').Harness} harness */
  constructor(harness) {
    this.#harness = harness
    for (const agent of harness.ctx.get('agents')?.list() ?? []) this.#addAgent(agent)
    /** @type {Record<string, (payload: any) => void>} */
    const listeners = {
      'agent/created': ({ agent }) => this.#addAgent(agent),
      'agent/disposed': ({ agent }) => this.#forgetIfDone(agent.id),
      'subagent/start': ({ id, runId, parentSessionId }) => {
        // One that runs in another program has no agent here. The old line follows those as jobs.
        if (parentSessionId) this.#add(id, parentSessionId)
        this.#known.get(id)?.runs.add(runId)
      },
      // This comes after the agent has left, once the report is in the parent's inbox.
      'subagent/end': ({ id, runId }) => {
        const subagent = this.#known.get(id)
        if (!subagent) return
        subagent.runs.delete(runId)
        subagent.stopped = undefined
        clearTimeout(subagent.settling)
        subagent.settling = undefined
        harness.feed.workChanged(id)
        if (!harness.liveAgent(id)) this.#forgetIfDone(id)
      },
      'agent/inbox/inserted': ({ agent, message }) => this.#dropIfStopped(agent, message),
      'agent/status': ({ agent, status }) => (status === 'running' ? this.#cancelIfUnwanted(agent) : this.#letSettle(agent.id)),
    }
    for (const [event, listener] of Object.entries(listeners)) harness.listen(event, guarded(listener))
  }

  /**
   * A session and the sessions above it.
   * @param {string} sessionId
   */
  lineage(sessionId) {
    return [sessionId, ...(this.#known.get(sessionId)?.ancestors ?? this.#ancestors.get(sessionId) ?? [])]
  }

  /**
   * The ids of a session's subagents, at any depth.
   * @param {string} sessionId
   */
  below(sessionId) {
    return this.#descendants(sessionId).map(({ id }) => id)
  }

  /**
   * The ids of those that will yet start a turn, or report.
   * @param {string} sessionId
   */
  busyBelow(sessionId) {
    return this.#descendants(sessionId).filter((subagent) => this.#isBusy(subagent)).map(({ id }) => id)
  }

  /**
   * Cancels a session's subagents, and keeps what they still send from waking anybody.
   * @param {string} sessionId
   * @param {Set<string>} parked the ids of the prompts that wait in the session
   */
  stopBelow(sessionId, parked) {
    for (const subagent of this.#descendants(sessionId).toReversed()) {
      if (subagent.runs.size) subagent.stopped = parked
      // With messages left in its inbox it would stay in memory for ever.
      this.#harness.liveAgent(subagent.id)?.cancel(BY_USER)
    }
  }

  /** @param {string} sessionId */
  #descendants(sessionId) {
    return [...this.#known.values()].filter(({ ancestors }) => ancestors.includes(sessionId))
  }

  /**
   * @param {Subagent} subagent
   * @returns {boolean}
   */
  #isBusy({ id, runs, settling }) {
    const agent = this.#harness.liveAgent(id)
    if (agent?.status === 'running') return true
    if (!agent || settling || runs.size === 0) return runs.size > 0
    // An idle one reports once its children have. With messages parked in its inbox it never does.
    const children = this.#descendants(id).filter(({ ancestors }) => ancestors[0] === id)
    return children.length ? children.some((child) => this.#isBusy(child)) : pendingOf(agent).length === 0
  }

  /** @param {any} agent */
  #addAgent({ id, session: { header } }) {
    if (header.origin === 'subagent') this.#add(id, header.parentSession)
  }

  /**
   * @param {string} id
   * @param {string} parentId
   */
  #add(id, parentId) {
    if (!this.#known.has(id)) this.#known.set(id, { id, ancestors: this.lineage(parentId), runs: new Set() })
  }

  /**
   * Later lines report a subagent that has failed, or whose children are parked, whatever its inbox holds.
   * @param {string} id
   */
  #letSettle(id) {
    const subagent = this.#known.get(id)
    if (!subagent) return
    clearTimeout(subagent.settling)
    subagent.settling = setTimeout(guarded(() => {
      subagent.settling = undefined
      this.#harness.feed.workChanged(id)
    }), SETTLING_MS).unref()
  }

  /** @param {string} id of an agent that has left */
  #forgetIfDone(id) {
    const subagent = this.#known.get(id)
    if (subagent?.runs.size !== 0) return
    this.#known.delete(id)
    this.#ancestors.set(id, subagent.ancestors)
    if (this.#ancestors.size > REMEMBERED) this.#ancestors.delete(this.#ancestors.keys().next().value ?? '')
  }

  /**
   * @param {any} agent
   * @param {any} message
   */
  #dropIfStopped(agent, message) {
    const parked = this.#known.get(message.source?.senderSessionId)?.stopped
    if (!parked) return
    agent.inbox.remove(message.id)
    this.#disturbed.set(agent, parked)
  }

  /**
   * The sender wakes the agent even if its message is gone. Cancelled now, it opens no turn.
   * @param {any} agent
   */
  #cancelIfUnwanted(agent) {
    const parked = this.#disturbed.get(agent)
    this.#disturbed.delete(agent)
    if (this.#known.get(agent.id)?.stopped) agent.cancel(BY_USER)
    else if (parked && pendingOf(agent).every(({ id }) => parked.has(id))) agent.cancel(BY_USER, { keepInbox: true })
  }
}
