// PRIVATE HARNESS METHODS. Every use of one is in this file, behind a check that it exists.
import { AsyncLocalStorage } from 'node:async_hooks'
import { stat } from 'node:fs/promises'
import { isAbsolute, join } from 'node:path'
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

/**
 * The scope of an agent preset that is mounted, if the Harness would not mount it anew: that is, if
 * its file in the first root that has one is unchanged. The public way parses every preset's files.
 * @param {any} presets the agentPresets service
 * @param {string} id
 * @returns {Promise<object | undefined>}
 */
export async function mountedScopePrivately(presets, id) {
  const mounted = await presets.standing?.get?.(id)?.catch(() => undefined)
  if (!mounted?.stamp) return undefined
  for (const { path } of presets.roots ?? []) {
    if (!isAbsolute(path)) break
    const file = await stat(join(path, id, 'agent.cordis.yml')).catch(() => undefined)
    if (file) return file.mtimeMs === mounted.stamp.mtimeMs && file.size === mounted.stamp.size ? mounted.key : undefined
  }
  return undefined
}

/**
 * The services that an agent preset has mounted for itself. The public way to them needs an agent.
 * @param {any} ctx
 * @param {object | undefined} key the preset's scope
 * @returns {Map<string, any>}
 */
export function presetServices(ctx, key) {
  const store = ctx.reflect?.store
  if (!store) throw unavailable("way to see an agent preset's services")
  const provided = Object.getOwnPropertySymbols(store).map((symbol) => store[symbol])
  return new Map(provided.filter((service) => key && isInScope(service?.ctx ?? service?.fiber?.ctx, key)).map(({ name, value }) => [name, value]))
}

/**
 * A scope's context holds its key under a symbol that we cannot import, and others inherit from it.
 * @param {any} ctx
 * @param {object} key
 */
function isInScope(ctx, key) {
  for (let holder = ctx; holder; holder = Object.getPrototypeOf(holder)) {
    if (Object.getOwnPropertySymbols(holder).some((symbol) => Object.getOwnPropertyDescriptor(holder, symbol)?.value === key)) return true
  }
  return false
}

/** @type {Map<any, () => void>} each patched prototype, with what restores it */
const patched = new Map()

/**
 * Replaces a method for every instance of a service, unless we have already.
 * @param {any} service
 * @param {string} method
 * @param {(original: () => any, args: any[]) => unknown} around
 * @returns {boolean} whether the service's class has the method
 */
function patch(service, method, around) {
  const prototype = Object.getPrototypeOf(service)
  const original = prototype[method]
  if (typeof original !== 'function') return false
  if (!patched.has(prototype)) {
    prototype[method] = function (/** @type {unknown[]} */ ...args) {
      return around(() => original.apply(this, args), args)
    }
    patched.set(prototype, () => (prototype[method] = original))
  }
  return true
}

export function restorePatched() {
  for (const restore of patched.values()) restore()
  patched.clear()
}

const choosing = new AsyncLocalStorage()

/**
 * Runs the Harness's selectModel, which would also save the choice as the user's default. Saving
 * is switched off for this call alone: a choice made on the page meanwhile is still saved.
 * @param {any} defaults the agentDefaultModel service
 * @param {() => Promise<unknown>} select
 */
export function withoutSavingDefault(defaults, select) {
  if (!patch(defaults, 'saveSelection', (save) => (choosing.getStore() ? Promise.resolve() : save()))) {
    throw unavailable('way to choose a model without saving it as the default')
  }
  return choosing.run(true, select)
}

/**
 * Lets adjust rewrite the command line of every sandboxed process. A policy cannot name a second folder.
 * @param {any} sandbox the service
 * @param {(argv: string[], policy: any) => string[]} adjust
 */
export function adjustConfinement(sandbox, adjust) {
  const patchable = patch(sandbox, 'confine', (confine, [, policy]) => {
    const adjusted = (/** @type {any} */ confined) => ({ ...confined, argv: adjust(confined.argv, policy) })
    const confined = confine()
    return confined instanceof Promise ? confined.then(adjusted) : adjusted(confined)
  })
  if (!patchable) throw unavailable('way to let a sandboxed command write in a cache folder')
}
