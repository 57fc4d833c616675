// Changes to sessions that must reach the disk, and that may outlive the sidecar that asked for them.
import { Refusal } from './refusal.js'
import { messageOf } from './report.js'

/** @typedef {import('./harness.js').Harness} Harness */

/** @type {Set<{sessionId: string, signal: AbortSignal, done: Promise<unknown>}>} */
const underWay = new Set()

/**
 * Wakes a session and changes it, unless the caller has left by then.
 * @template T
 * @param {Harness} harness
 * @param {string} sessionId
 * @param {AbortSignal} signal
 * @param {(agent: any) => Promise<T>} change
 */
export async function write(harness, sessionId, signal, change) {
  const agent = await harness.line.wake(sessionId)
  signal.throwIfAborted()
  const entry = { sessionId, signal, done: change(agent) }
  underWay.add(entry)
  try {
    return await entry.done
  } finally {
    underWay.delete(entry)
  }
}

/**
 * Holds a read until the session's abandoned changes have ended. A new sidecar that looked sooner
 * would take the dead one's prompt for lost, and have it sent again.
 * @param {string} sessionId
 * @param {() => unknown} read called in this very tick if there is nothing to wait for
 */
export function afterAbandonedWrites(sessionId, read) {
  const abandoned = [...underWay].filter((entry) => entry.sessionId === sessionId && entry.signal.aborted)
  return abandoned.length ? Promise.allSettled(abandoned.map(({ done }) => done)).then(read) : read()
}

/**
 * Returns a way to force a session to disk. Ask first: a refusal must come before the change.
 * @param {Harness} harness
 */
export function storer(harness) {
  const sessions = harness.service('sessions', 'flush')
  return async (/** @type {unknown} */ session) => {
    try {
      await sessions.flush(session)
    } catch (error) {
      throw new Refusal('not-stored', `the Harness could not write the session to disk: ${messageOf(error)}`)
    }
  }
}
