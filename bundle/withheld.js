// Tools that are kept from a session and its subagents. This is kept here, so that it outlasts any sidecar.
import { unavailable } from './refusal.js'
import { guarded } from './report.js'

export class Withheld {
  /** @type {Map<string, string[]>} the names, by session */
  #names = new Map()
  /** @type {Map<string, (() => void)[]>} what gives each live agent its tools back */
  #undo = new Map()
  #harness

  /** @param {import('./harness.js').Harness} harness */
  constructor(harness) {
    this.#harness = harness
    harness.listen('agent/created', guarded(({ agent }) => this.#apply(agent)))
    harness.listen('agent/disposed', guarded(({ agent }) => this.#undo.delete(agent.id)))
  }

  /** @param {{sessionId: string, names: string[] | null}} withheld no names give the tools back */
  set({ sessionId, names }) {
    if (String(names ?? '') === String(this.#names.get(sessionId) ?? '')) return
    if (typeof this.#harness.service('tools').guard !== 'function') throw unavailable('tools.guard')
    if (names?.length) this.#names.set(sessionId, names)
    else this.#names.delete(sessionId)
    try {
      for (const id of [sessionId, ...this.#harness.subagents.below(sessionId)]) this.#apply(this.#harness.liveAgent(id))
    } catch (error) {
      // The next request must not be taken for one that has been met.
      this.#names.delete(sessionId)
      throw error
    }
  }

  release() {
    for (const id of this.#undo.keys()) this.#lift(id)
  }

  /** @param {string} agentId */
  #lift(agentId) {
    for (const undo of this.#undo.get(agentId) ?? []) undo()
    this.#undo.delete(agentId)
  }

  /** @param {any} agent */
  #apply(agent) {
    if (!agent) return
    this.#lift(agent.id)
    const { origin, parentSession } = agent.session.header
    const lineage = [agent.id, ...(origin === 'subagent' ? this.#harness.subagents.lineage(parentSession) : [])]
    const names = lineage.flatMap((id) => this.#names.get(id) ?? [])
    if (names.length === 0) return

    // The guard is what holds. The rest only spares the model tools that it cannot use.
    const tools = agent.ctx.get('tools')
    const undo = [tools.guard((/** @type {any} */ { name }) => (names.includes(name) ? `${name} is not available in this run` : undefined))]
    this.#undo.set(agent.id, undo)
    for (const name of new Set(names)) {
      if (!tools.get?.(name, agent) || (name === 'run_code' && !tools.presentAs)) continue
      guarded(() => undo.push(name === 'run_code' ? tools.presentAs('native') : tools.restrict({ deny: [name] })))()
    }
  }
}
