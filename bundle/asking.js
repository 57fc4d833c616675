// Lets subagents raise approvals, which the Harness otherwise refuses for them with nobody asked.
import { guarded } from './report.js'

/** Just after the Harness's own word to a subagent, which says that it cannot ask. */
const NOTE_ORDER = 121

export class Asking {
  /** @type {Map<string, string>} what its subagents are told, by session */
  #notes = new Map()
  /** @type {Map<string, (() => void) | undefined>} the subagents whose policy we changed, with what withdraws their note */
  #changed = new Map()
  #harness

  /** @param {import('./harness.js').Harness} harness */
  constructor(harness) {
    this.#harness = harness
    harness.listen('agent/created', guarded(({ agent }) => this.#apply(agent)))
    // Its log keeps the policy, which is put back if it wakes again.
    harness.listen('agent/disposed', guarded(({ agent }) => this.#changed.has(agent.id) && this.#changed.set(agent.id, undefined)))
  }

  /** @param {{sessionId: string, note: string}} asking no note takes the right away again */
  set({ sessionId, note }) {
    if (note === (this.#notes.get(sessionId) ?? '')) return
    this.#harness.service('approval', 'overrideOf')
    if (note) this.#notes.set(sessionId, note)
    else this.#notes.delete(sessionId)
    for (const id of this.#harness.subagents.below(sessionId)) this.#apply(this.#harness.liveAgent(id))
  }

  release() {
    this.#notes.clear()
    for (const id of this.#changed.keys()) guarded(() => this.#apply(this.#harness.liveAgent(id)))()
  }

  /** @param {any} agent */
  #apply(agent) {
    if (agent?.session.header.origin !== 'subagent') return
    const root = this.#harness.subagents.lineage(agent.session.header.parentSession).find((id) => this.#notes.has(id))
    const changed = this.#changed.has(agent.id)
    this.#changed.get(agent.id)?.()
    this.#changed.delete(agent.id)
    // A subagent never gets a right that its session lacks.
    if (root === undefined || this.#policyOf(this.#harness.liveAgent(root)) === 'never') {
      if (changed) agent.session.append('approval/policy', { policy: 'never' })
      return
    }
    if (!changed && this.#policyOf(agent) !== 'never') return
    if (!changed) agent.session.append('approval/policy', { policy: 'ask' })
    this.#changed.set(agent.id, undefined)
    const note = { name: 'dsh-mcp:asking', order: NOTE_ORDER, text: this.#notes.get(root) }
    this.#changed.set(agent.id, agent.ctx.get('systemPrompt')?.context?.(note))
  }

  /** @param {any} agent */
  #policyOf(agent) {
    const approval = this.#harness.service('approval')
    return agent ? (approval.overrideOf(agent.session) ?? approval.config?.policy) : 'never'
  }
}
