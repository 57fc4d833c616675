// The host calls of cordis/host.go. What differs between the Harness's lines is in their adapters.
import { execute } from './execute.js'
import { harnessVersion } from './facts.js'
import { signInUrl } from './page.js'
import { presetFacts, toolsOf } from './presets.js'
import { unarchivePrivately } from './private.js'
import { Refusal, tolerating } from './refusal.js'
import { messageOf } from './report.js'
import { headerOf, trimEvent } from './trim.js'
import { workCalls } from './work.js'
import { afterAbandonedWrites, storer, write } from './writes.js'

/** @typedef {import('./harness.js').Harness} Harness */
/** @typedef {Record<string, (harness: Harness, args: any, signal: AbortSignal) => unknown>} HostCalls */

/** Services without which some calls are refused. */
const SERVICES = ['agentDefaultModel', 'agentPresets', 'agents', 'commands', 'permissionPresets', 'sessionPersistence', 'sessions', 'tools', 'workspaceRegistry']
/** A page of a log ends once it has this much text, which takes a few milliseconds to encode. */
const PAGE_CHARS = 512 * 1024

/** @type {HostCalls} */
export const hostCalls = {
  ...workCalls,
  execute,
  presetFacts,
  signInUrl,
  setCache: (harness, cache) => harness.caches.set(cache),
  withhold: (harness, withheld) => harness.withheld.set(withheld),
  letSubagentsAsk: (harness, asking) => harness.asking.set(asking),

  async describe(harness) {
    const { ctx } = harness
    const line = harness.findLine()
    const native = await line?.describe()
    const missing = [...(line?.needs ?? harness.lines.map(({ name }) => name)), ...SERVICES].filter((name) => !ctx.get(name))
    const images = ctx.get('attachments')?.imageLimits
    return { line: line?.name, version: harnessVersion(ctx), cwd: native?.cwd ?? process.cwd(), missing, images, native }
  },

  rows: (harness) =>
    [...harness.service('loader', 'entries').entries()]
      .filter((entry) => !entry.options.group && !entry.disabled)
      .map((entry) => entry.options.name),

  answer: (harness, answer) => harness.feed.requests.answer(answer),

  async sessions(harness, _, signal) {
    return (await harness.line.list(signal)).map((row) => {
      const { title, agentPreset, workingDirectory } = row.projections?.values ?? {}
      const agent = harness.liveAgent(row.sessionId)
      return {
        ...headerOf({ header: { ...row, id: row.sessionId, parentSession: row.parentSessionId } }),
        cwd: workingDirectory ?? row.cwd,
        agentPreset: row.agentPreset ?? agentPreset ?? agent?.session.header.agentPreset,
        title,
        updatedAt: row.updatedAt,
        running: row.running,
        blank: row.blank,
        live: agent !== undefined,
      }
    })
  },

  async revisions(harness, _, signal) {
    const persistence = harness.ctx.get('sessionPersistence')
    if (typeof persistence?.listSnapshots === 'function') {
      /** @type {any[]} */
      const snapshots = await persistence.listSnapshots(signal)
      return Object.fromEntries(snapshots.map(({ header, revision }) => [header.id, String(revision)]))
    }
    // The revisions of these lines start afresh with each boot, so are of no use to a stored index.
    /** @type {any[]} */
    const stored = typeof persistence?.stat === 'function' ? await persistence.list({ signal }) : []
    const old = new Set(stored.filter(({ formatStatus }) => formatStatus === 'migration-required').map(({ header }) => header.id))
    const rows = await harness.line.list(signal)
    return Object.fromEntries(rows.map(({ sessionId, updatedAt, projections }) => [sessionId, old.has(sessionId) ? 'old-format' : `${updatedAt}:${projections?.asOfSeq}`]))
  },

  async revision(harness, { sessionId }, signal) {
    const persistence = harness.ctx.get('sessionPersistence')
    if (typeof persistence?.listSnapshots !== 'function') return ''
    const revision = await persistence.readStoredRevision?.(sessionId, signal)
    return harness.liveAgent(sessionId) ? '' : String(revision ?? '')
  },

  log(harness, query, signal) {
    const { sessionId } = query
    const read = () =>
      harness.line.read(sessionId, signal, (session) => {
        const agent = harness.liveAgent(sessionId)
        return { header: headerOf(session), ...pageOf(session.events, query), live: agent !== undefined, running: agent?.status === 'running' }
      })
    const unstored = query.durable && harness.liveAgent(sessionId)?.session
    return afterAbandonedWrites(sessionId, () => (unstored ? storer(harness)(unstored).then(read) : read()))
  },

  create: async (harness, session) => headerOfNew(harness, await harness.line.create(session)),

  fork: async (harness, { sessionId }) => headerOfNew(harness, await harness.line.fork(sessionId)),

  prompt(harness, { sessionId, requestId, steer, content }, signal) {
    // The newest Harnesses take an empty prompt to mean "retry the failed turn".
    if (!content?.length) throw new Refusal('bad-request', 'a prompt needs content')
    const parts = content.map((/** @type {any} */ part) => (part.type === 'text' ? { text: '', ...part } : part))
    const store = storer(harness)
    return write(harness, sessionId, signal, async (agent) => {
      harness.inherited.follow(agent)
      await harness.line.prompt(requestId, { sessionId, mode: steer ? 'steer' : 'queue', content: parts })
      await store(agent.session)
    })
  },

  async withdraw(harness, { sessionId, messageId }) {
    await harness.line.wake(sessionId)
    await tolerating('queue-item-not-found', () => harness.line.updateQueue({ sessionId, itemId: messageId, action: { kind: 'remove' } }))
  },

  async models(harness) {
    const { groups, failures } = await harness.line.models()
    const models = await Promise.all(groups.map((group) => modelsOf(harness, group)))
    return {
      default: harness.service('agentDefaultModel').currentSelection(),
      models: models.flat(),
      failures: Object.fromEntries(failures.map(({ id, message }) => [id, message])),
      native: { groups, failures },
    }
  },

  async selectModel(harness, { sessionId, choice }, signal) {
    await write(harness, sessionId, signal, async (agent) => harness.line.selectModel(agent, choice))
  },

  async agentPresets(harness) {
    const native = await harness.line.agentPresets()
    return { presets: native.presets, native }
  },

  permissionPresets(harness) {
    const service = harness.service('permissionPresets')
    const presets = service.names.map((/** @type {string} */ name) => ({ ...service.resolve(name), ...service.optionOf(name) }))
    return { default: service.defaultPreset, presets }
  },

  permission: (harness, { sessionId }) =>
    afterAbandonedWrites(sessionId, async () => harness.line.permission(await harness.line.wake(sessionId))),

  setPermission(harness, { sessionId, preset, durable }, signal) {
    const store = durable ? storer(harness) : undefined
    return write(harness, sessionId, signal, async (agent) => {
      harness.service('permissionPresets').set(agent.session, preset)
      await store?.(agent.session)
      return harness.line.permission(agent)
    })
  },

  commands: async (harness, { sessionId }) => harness.service('commands').list(await harness.line.wake(sessionId)),

  async runCommand(harness, { sessionId, line }, signal) {
    const agent = await harness.line.wake(sessionId)
    harness.inherited.follow(agent)
    const ran = await harness.service('commands').execute(agent, line, [], signal)
    if (!ran) throw new Refusal('unknown-command', 'the session has no such slash command')
    return { commandId: ran.commandId, ...ran.result }
  },

  tools: (harness) => toolsOf(harness),

  workspaces: (harness) => harness.service('workspaceRegistry').list().map(workspaceOf),

  workspaceSessions(harness, { workspaceId }) {
    const workspace = harness.service('workspaceRegistry').get(workspaceId)
    if (!workspace) throw new Refusal('workspace-not-found', `workspace "${workspaceId}" not found`)
    return workspace.sessionIds
  },

  async registerWorkspace(harness, { path }) {
    const registry = harness.service('workspaceRegistry')
    try {
      return workspaceOf(await registry.create(path))
    } catch (error) {
      throw new Refusal('workspace-invalid-path', `cannot register "${path}": ${messageOf(error)}`)
    }
  },

  archived: (harness) => harness.service('workspaceRegistry').archivedSessionIds,

  async archive(harness, { sessionId, stopActivity }) {
    await harness.service('workspaceRegistry').archiveSession(sessionId, { stopActivity })
  },

  async unarchive(harness, { sessionId }) {
    const registry = harness.service('workspaceRegistry')
    if (typeof registry.unarchiveSession === 'function') await registry.unarchiveSession(sessionId)
    else await unarchivePrivately(registry, sessionId)
  },
}

/**
 * @param {any[]} log in which an event's index is its seq
 * @param {{sessionId: string, fromSeq?: number} & import('./trim.js').Keep} query
 */
function pageOf(log, { sessionId, fromSeq = 0, ...keep }) {
  const events = []
  let nextSeq = Math.min(Math.max(fromSeq, 0), log.length)
  for (let chars = 0; nextSeq < log.length && chars < PAGE_CHARS; nextSeq++) {
    const event = trimEvent(sessionId, log[nextSeq], keep)
    if (!event) continue
    events.push(event)
    chars += JSON.stringify(event).length
  }
  return { events, nextSeq, more: nextSeq < log.length }
}

/**
 * @param {Harness} harness
 * @param {{sessionId: string, agentPreset?: string}} created
 */
async function headerOfNew(harness, { sessionId, agentPreset }) {
  const header = headerOf((await harness.line.wake(sessionId)).session)
  return { ...header, agentPreset: agentPreset ?? header.agentPreset }
}

/**
 * @param {Harness} harness
 * @param {{id: string, models: any[]}} group one provider's
 */
function modelsOf(harness, group) {
  return Promise.all(group.models.map(async ({ id, name, reasoning }) => {
    const info = await harness.ctx.get('llm')?.resolveModelInfo?.(group.id, id).catch(() => undefined)
    return {
      provider: group.id, id, name,
      efforts: reasoning?.efforts.map((/** @type {any} */ effort) => effort.id),
      defaultEffort: reasoning?.defaultEffort,
      textOnly: info?.inputModalities?.includes('image') === false,
    }
  }))
}

/** @param {any} workspace */
function workspaceOf({ id, path, title, sessionIds }) {
  return { workspaceId: id, path, title, sessionCount: sessionIds.length }
}
