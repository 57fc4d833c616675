// The host calls of cordis/work.go: all that a session and its subagents have under way.
import { isWokenPrivately } from './private.js'
import { guarded } from './report.js'
import { BY_USER, pendingOf } from './subagents.js'
import { afterAbandonedWrites } from './writes.js'

/** @typedef {import('./harness.js').Harness} Harness */

/** When to have the sidecar look again at a goal whose next round has not begun. */
const GOAL_RECHECK_MS = 1000

/** @type {import('./calls.js').HostCalls} */
export const workCalls = {
  work(harness, { sessionId }) {
    const agent = harness.liveAgent(sessionId)
    const running = agent?.status === 'running' || isWokenPrivately(agent)
    const goal = agent && goalOf(harness, agent)
    // The Harness disarms a goal without a word if it cannot store the last round.
    if (goal?.armed && !running) setTimeout(guarded(() => harness.feed.workChanged(sessionId)), GOAL_RECHECK_MS).unref()
    return {
      nextSeq: agent?.session.seq ?? 0,
      running,
      subagents: harness.subagents.busyBelow(sessionId),
      jobs: harness.jobs.of(sessionId),
      goal,
      unseen: harness.jobs.unseen ? ['background jobs'] : undefined,
    }
  },

  async stop(harness, { sessionId, lastTurn, detached }) {
    const agent = harness.liveAgent(sessionId)
    const agents = [sessionId, ...harness.subagents.below(sessionId)].map((id) => harness.liveAgent(id)).filter(Boolean)
    if (agent) {
      if (goalOf(harness, agent)?.armed) harness.service('goals').disarm(agent)
      for (const { id, source } of pendingOf(agent)) if (!source.kind.startsWith('user')) agent.inbox.remove(id)
    }
    // Subagents go first, so that they are cancelled with our cause and not with their parent's.
    harness.subagents.stopBelow(sessionId, new Set(agent && pendingOf(agent).map(({ id }) => id)))
    if (harness.feed.lastTurn(sessionId) <= lastTurn) agent?.cancel(BY_USER, { keepInbox: true })
    for (const job of harness.jobs.of(sessionId)) if (detached || !job.detached) harness.jobs.kill(job)
    harness.feed.workChanged(sessionId)
    await Promise.all([...agents.map((owner) => endTerminals(harness, owner)), afterAbandonedWrites(sessionId, () => {})])
  },

  killJobs(harness, named) {
    for (const job of jobsNamed(harness, named)) harness.jobs.kill(job)
  },

  detachJobs(harness, named) {
    for (const job of jobsNamed(harness, named)) harness.jobs.detach(job)
  },
}

/**
 * @param {Harness} harness
 * @param {{sessionId: string, jobIds: string[] | null}} named
 */
function jobsNamed(harness, { sessionId, jobIds }) {
  return harness.jobs.of(sessionId).filter(({ id }) => jobIds?.includes(id))
}

/**
 * The fields of cordis.Goal.
 * @param {Harness} harness
 * @param {unknown} agent
 */
function goalOf(harness, agent) {
  let goal
  try {
    goal = harness.ctx.get('goals')?.get(agent)
  } catch {
    // The Harness starts no round of a goal whose log it cannot read.
  }
  if (!goal) return undefined
  const { id, objective, phase, blockedReason, activation, roundsStarted, updatedAt } = goal
  return { id, objective, phase, reason: blockedReason?.message, armed: activation === 'armed', rounds: roundsStarted, updatedAt }
}

/**
 * @param {Harness} harness
 * @param {any} owner
 */
function endTerminals(harness, owner) {
  const terminals = harness.serviceFor(owner, 'terminals')
  /** @type {any[]} */
  const open = terminals?.list(owner) ?? []
  return Promise.all(open.map(({ sessionId }) => terminals.kill(owner, sessionId, 'stopped by the caller')))
}
