// The current line's services, in their 0.1.2 shapes or, with world.newest, those of 0.2.3.
import { randomUUID } from 'node:crypto'
import { realpathSync } from 'node:fs'
import { failure } from './tools.mjs'
import { shellOf } from './work.mjs'

/** The scope key of each agent preset. */
export const PRESET_KEYS = { standard: {}, minimal: {} }
const PRESETS = Object.keys(PRESET_KEYS)
const SANDBOXES = ['read-only', 'workspace-write', 'danger-full-access']
const workspaces = new Map()

const raise = (error) => { throw error }
const found = (value) => value ?? raise(failure('session/not-found'))
const keyOf = (id = 'standard') => PRESET_KEYS[id] ?? raise(failure('agent-preset/not-found'))
const listTools = (key) => (key ? [{ name: 'bash', description: 'Runs a command' }, { name: 'apply_patch', description: 'Changes files' }] : [])
const folderOf = ({ header, log }) => log.findLast(({ type }) => type === 'workspace-root/change')?.data.cwd ?? header.cwd
const permissionOf = ({ log }) => log.findLast(({ type }) => type === 'permission/preset').data.preset

async function resolveCallConfig(choice) {
  return choice.provider === 'deepseek-official' ? choice : raise(failure('NO_ADAPTER'))
}

export function controllerOf(world) {
  return {
    async create({ cwd = process.cwd(), workspaceId, agentPreset = 'standard' }) {
      if (!PRESETS.includes(agentPreset)) throw failure('agent-preset/not-found')
      const workspace = workspaces.get(workspaceId)
      const { id } = world.create({ cwd: workspace?.path ?? cwd, agentPreset })
      workspace?.sessionIds.push(id)
      return { sessionId: id, agentPreset }
    },
    async fork({ sessionId }) {
      const { header, log } = found(world.stored.get(sessionId))
      return { sessionId: world.create({ cwd: header.cwd, parentSession: sessionId }, log).id }
    },
    async resolveAgent(id) {
      return world.stored.has(id) ? { agent: world.wake(id) } : { error: failure('session/not-found') }
    },
    async prompt({ requestId, sessionId, mode, content }, signal) {
      signal.throwIfAborted()
      found(world.wake(sessionId)).send(content, { kind: 'user', rpcId: requestId }, mode === 'steer')
    },
    updateQueue: ({ sessionId, itemId }) => found(world.agents.get(sessionId)).remove(itemId) ?? raise(failure('session/queue-item-not-found')),
    list: async () => ({
      items: [...world.stored.values()].map(({ id, header, log }) => ({
        sessionId: id, cwd: header.cwd, parentSessionId: header.parentSession, origin: header.origin,
        updatedAt: log.findLast(({ type }) => type === 'user/message')?.time ?? header.createdAt,
        running: world.agents.get(id)?.status === 'running',
        blank: !log.some(({ type }) => type === 'turn/start'),
        projections: { asOfSeq: log.length - 1, values: { title: null, agentPreset: header.agentPreset, workingDirectory: folderOf({ header, log }) } },
      })),
    }),
    modelCatalog: async () => ({
      default: world.defaultModel,
      failures: [],
      groups: [{ id: 'deepseek-official', models: ['deepseek-v4-flash', 'deepseek-v4-pro'].map((id) => ({ id, name: id, reasoning: { efforts: [{ id: 'off' }] } })) }],
    }),
    async selectModel({ sessionId, ...choice }) {
      world.defaultModel = found(world.wake(sessionId)).selection = await resolveCallConfig(choice)
    },
    agents: world.newest ? {} : { selectForNextRequest: (agent, selection) => void (agent.selection = selection) },
  }
}

/** The cookie names who is calling: the owner, a viewer of a shared session, or a fault. */
export function connectionOf(newest) {
  if (!newest) return { requestRejection: ({ headers }) => (headers.cookie === 'as=owner' ? undefined : 401) }
  return {
    admit({ headers: { cookie } }) {
      if (cookie === 'as=fault') throw new Error('on purpose')
      return cookie ? { peer: { principal: { kind: cookie.slice('as='.length) } } } : { rejection: 401 }
    },
  }
}

export function servicesOf(world) {
  const permissionPresets = {
    names: SANDBOXES,
    defaultPreset: 'workspace-write',
    resolve: (name) => (SANDBOXES.includes(name) ? { sandbox: name, approval: 'ask' } : raise(new Error('unknown preset'))),
    optionOf: (name) => ({ value: name, name }),
    set: (session, preset) => world.agents.get(session.id).append('permission/preset', { preset: permissionPresets.resolve(preset).sandbox }),
  }
  return {
    permissionPresets,
    workspaceRegistry: registryOf(world),
    agents: { get: (id) => world.agents.get(id), list: () => [...world.agents.values()] },
    sessions: { list: () => [...world.agents.values()].map(({ session }) => session), flush: async () => {} },
    sessionPersistence: world.newest
      ? { stat() {}, list: async () => [...world.stored.values()].map(({ header, formatStatus }) => ({ header, revision: 1, formatStatus })) }
      : {},
    goals: world.goals,
    fs: { sandboxMode: 'workspace-write' },
    sandboxPolicy: { resolve: ({ session }) => ({ mode: permissionOf(session), workspaceRoot: folderOf(session), sessionId: session.id }) },
    sessionQuery: {
      async observeSession(id, { projectionMode }) {
        const session = world.stored.get(id) ?? raise(failure('SESSION_QUERY_SESSION_NOT_FOUND'))
        const projections = projectionMode === 'all' ? { values: { permissions: { currentValue: permissionOf(session) } } } : undefined
        world.leases++
        return { header: session.header, inheritedEventCount: session.inheritedEventCount, events: [...session.log], projections, [Symbol.dispose]: () => world.leases-- }
      },
    },
    llm: { resolveCallConfig, resolveModelInfo: async () => ({ inputModalities: ['text'] }) },
    agentDefaultModel: { currentSelection: () => world.defaultModel },
    agentPresets: presetsOf(world),
    attachments: { imageLimits: { maxImagesPerMessage: 20 } },
    tools: world.newest ? { getAll: listTools, guard() {} } : { schemas: listTools },
    commands: {
      list: () => [{ name: 'permission', description: 'Switches the preset', input: { hint: '<preset>' } }],
      async execute(agent, line, _images, signal) {
        signal.throwIfAborted()
        if (!line.startsWith('/permission ')) return undefined
        permissionPresets.set(agent.session, line.split(' ')[1])
        return { commandId: randomUUID(), result: { kind: 'success' } }
      },
    },
    ...(world.newest && { profileContext: { name: 'web', home: process.env.DSH_HOME }, jobs: world.jobs, shell: shellOf() }),
  }
}

function presetsOf(world) {
  async function acquireScope(id) {
    const key = keyOf(id)
    world.leases++
    return { key, [Symbol.asyncDispose]: async () => world.leases-- }
  }
  return {
    defaultId: 'standard',
    list: async () => PRESETS.map((id) => ({ id })),
    ...(world.newest ? { acquireScope } : { standingKeyFor: async (id) => keyOf(id) }),
  }
}

function registryOf(world) {
  let state = { archivedSessionIds: [] }
  const unarchiving = world.newest
    ? { unarchiveSession: async (id) => void (state.archivedSessionIds = state.archivedSessionIds.filter((other) => other !== id)) }
    : { enqueueOperation: (operation) => operation(), requireState: () => state, setState: async (next) => void (state = next) }
  return {
    ...unarchiving,
    list: () => [...workspaces.values()],
    get: (id) => workspaces.get(id),
    async create(dir) {
      const path = realpathSync(dir)
      const workspace = [...workspaces.values()].find((known) => known.path === path) ?? { id: randomUUID(), path, title: path, sessionIds: [] }
      workspaces.set(workspace.id, workspace)
      return workspace
    },
    get archivedSessionIds() {
      return state.archivedSessionIds
    },
    async archiveSession(id, { stopActivity } = {}) {
      if (!world.stored.has(id)) throw Object.assign(new Error('unknown session'), { name: 'WorkspaceUnknownSessionError' })
      if (world.newest && world.agents.get(id)?.status === 'running') {
        if (!stopActivity) throw Object.assign(new Error('active session'), { name: 'WorkspaceActiveSessionError' })
        world.agents.get(id).cancel({ kind: 'user' }, { keepInbox: true })
      }
      state.archivedSessionIds.push(id)
    },
  }
}
