// PRIVATE HARNESS METHODS. Every use of one is in this file, behind a check that it exists.
import { AsyncLocalStorage } from 'node:async_hooks'
import { unavailable } from './refusal.js'

/**
 * Unarchives where the Harness cannot (before 0.1.6), in line with the registry's other writes.
 * @param {any} registry
 * @param {string} sessionId
 */
export async function unarchivePrivately(registry, sessionId) {
  if (!['enqueueOperation', 'requireState', 'setState'].every((method) => typeof registry[method] === 'function')) {
    throw unavailable('workspaceRegistry.unarchiveSession')
  }
  await registry.enqueueOperation(async () => {
    const state = registry.requireState()
    if (!state.archivedSessionIds.includes(sessionId)) return
    await registry.setState({ ...state, archivedSessionIds: state.archivedSessionIds.filter((/** @type {string} */ id) => id !== sessionId) })
  })
}

/**
 * The current line's own way to set one session's model, until it became public in 0.2.1.
 * @param {any} controller
 * @param {unknown} agent
 * @returns {((selection: object) => unknown) | undefined}
 */
export function privateModelSelector({ agents }, agent) {
  if (typeof agents?.selectForNextRequest !== 'function') return undefined
  return (selection) => agents.selectForNextRequest(agent, selection)
}

/**
 * Whether an idle agent will start a turn as soon as a task such as /compact lets go of it.
 * @param {any} agent
 */
export function isWokenPrivately(agent) {
  return Boolean(agent?.phase?.wakeRequested && agent.inbox.hasPending)
}

/**
 * Runs a call that would listen to an event, and leaves that one listener out.
 * Where Cordis lacks the hook, the call listens as usual.
 * @template T
 * @param {any} ctx
 * @param {string} event
 * @param {() => T} call must be synchronous, so that no other listener is added meanwhile
 */
export function withoutListeningTo(ctx, event, call) {
  const skip = (/** @type {string} */ name) => (name === event ? () => false : undefined)
  const unhook = ctx.root.on('internal/listener', skip, { global: true })
  try {
    return call()
  } finally {
    unhook()
  }
}

const choosing = new AsyncLocalStorage()
/** @type {Map<any, Function>} each patched prototype, with its own saveSelection */
const patched = new Map()

/**
 * Runs the Harness's selectModel, which would also save the choice as the user's default. Saving
 * is switched off for this call alone: a choice made on the page meanwhile is still saved.
 * @param {any} defaults the agentDefaultModel service
 * @param {() => Promise<unknown>} select
 */
export function withoutSavingDefault(defaults, select) {
  const prototype = Object.getPrototypeOf(defaults)
  const save = prototype.saveSelection
  if (typeof save !== 'function') throw unavailable('way to choose a model without saving it as the default')
  if (!patched.has(prototype)) {
    prototype.saveSelection = function (/** @type {unknown[]} */ ...args) {
      return choosing.getStore() ? Promise.resolve() : save.apply(this, args)
    }
    patched.set(prototype, save)
  }
  return choosing.run(true, select)
}

export function restoreDefaultSaving() {
  for (const [prototype, save] of patched) prototype.saveSelection = save
  patched.clear()
}
