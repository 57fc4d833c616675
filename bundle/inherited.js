// Keeps subagents within their session's sandbox. The Harness gives each the mode of the day it was
// made, so that a later prompt could otherwise wake one to write for a session that is now read-only.
import { guarded } from './report.js'

/** The narrowest first. */
const MODES = ['read-only', 'workspace-write', 'danger-full-access']

export class Inherited {
  /** @type {WeakSet<object>} the agents that the sidecar has set to work; other sessions are left as they are */
  #followed = new WeakSet()
  /** @type {Map<string, string>} the mode that each subagent had before we first narrowed it */
  #own = new Map()
  #harness

  /** @param {import('./harness.js').Harness} harness */
  constructor(harness) {
    this.#harness = harness
    harness.listen('agent/status', guarded(({ agent, status }) => status === 'running' && this.#fit(agent)))
  }

  /** @param {object} agent */
  follow(agent) {
    this.#followed.add(agent)
  }

  /** @param {any} agent */
  #fit({ id, session }) {
    const harness = this.#harness
    const above = harness.subagents.lineage(id).slice(1).map((ancestor) => harness.liveAgent(ancestor))
    const root = above.find((agent) => this.#followed.has(agent))
    const policy = harness.ctx.get('sandboxPolicy')
    if (!root || !policy) return
    const { mode } = policy.resolve({ session })
    const own = this.#own.get(id) ?? mode
    const fitting = MODES.find((narrowest) => narrowest === own || narrowest === policy.resolve({ session: root.session }).mode)
    if (!fitting || fitting === mode) return
    this.#own.set(id, own)
    session.append('sandbox/mode', { mode: fitting })
  }
}
