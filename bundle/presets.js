// What an agent preset offers, read without making a session.
import { mountedScopePrivately, presetServices } from './private.js'
import { unavailable } from './refusal.js'

/** @typedef {import('./harness.js').Harness} Harness */

/**
 * Shows use the key under which a preset's tools and services are registered.
 * @template T
 * @param {Harness} harness
 * @param {string | undefined} preset the default one if undefined
 * @param {(key: object | undefined) => T} use gets no key if the Harness has no presets
 */
async function inScopeOf(harness, preset, use) {
  const presets = harness.ctx.get('agentPresets')
  if (!presets) return use(undefined)
  if (typeof presets.standingKeyFor === 'function') {
    return use((await mountedScopePrivately(presets, preset ?? presets.defaultId)) ?? (await presets.standingKeyFor(preset)))
  }
  const scope = await harness.service('agentPresets', 'acquireScope').acquireScope(preset)
  try {
    return await use(scope.key)
  } finally {
    await scope[Symbol.asyncDispose]()
  }
}

/**
 * @param {Harness} harness
 * @param {object | undefined} key without one the registry leaves out the tools of presets, which is most of them
 * @returns {Promise<{name: string, description: string}[]>}
 */
async function toolsAt(harness, key) {
  const tools = harness.service('tools')
  const list = tools.schemas ?? tools.getAll
  if (!list) throw unavailable('tools.schemas or tools.getAll')
  return [...(await list.call(tools, key))].map(({ name, description }) => ({ name, description }))
}

/**
 * @param {Harness} harness
 * @param {string} [preset]
 */
export function toolsOf(harness, preset) {
  return inScopeOf(harness, preset, (key) => toolsAt(harness, key))
}

/**
 * The fields of cordis's presetFacts.
 * @param {Harness} harness
 * @param {{preset: string}} query
 */
export async function presetFacts(harness, { preset }) {
  const isStandard = (preset || harness.ctx.get('agentPresets')?.defaultId) === 'standard'
  const standard = isStandard ? undefined : await toolsOf(harness, 'standard').catch(() => [])
  return inScopeOf(harness, isStandard ? 'standard' : preset || undefined, async (key) => {
    const own = presetServices(harness.ctx, key)
    // A preset with a sandbox of its own need not follow the session's permission.
    const confines = (/** @type {string} */ name) =>
      !own.has('sandbox') && !own.has('sandboxPolicy') && (own.get(name) ?? harness.ctx.get(name))?.sandboxMode !== undefined
    const tools = namesOf(await toolsAt(harness, key))
    return { tools, standard: standard ? namesOf(standard) : tools, filesConfined: confines('fs'), shellConfined: confines('shell') }
  })
}

/** @param {{name: string}[]} tools */
function namesOf(tools) {
  return tools.map(({ name }) => name)
}
