// The current line, from 0.1.2, whose API is the sessionController service.
import { privateModelSelector, withoutSavingDefault } from './private.js'
import { Refusal, refusalOf, unavailable } from './refusal.js'
import { messageOf } from './report.js'
import { joinWaterfalls } from './waterfalls.js'

export class SessionControllerLine {
  name = 'sessionController'
  needs = ['sessionQuery']
  #joined = false
  #harness

  /** @param {import('./harness.js').Harness} harness */
  constructor(harness) {
    this.#harness = harness
  }

  mount() {
    if (!this.#joined) joinWaterfalls(this.#harness)
    this.#joined = true
  }

  /** The Harness object removes the listeners. */
  unmount() {
    this.#joined = false
  }

  get #controller() {
    return this.#harness.service(this.name)
  }

  /** This line has no description of itself. */
  describe() {
    return undefined
  }

  /**
   * @param {AbortSignal} signal
   * @returns {Promise<any[]>}
   */
  async list(signal) {
    return (await this.#controller.list({}, signal)).items
  }

  /**
   * Shows a session's log to use, without waking it.
   * @param {string} sessionId
   * @param {AbortSignal} signal
   * @param {(session: {header: any, events: any[]}) => object} use
   */
  read(sessionId, signal, use) {
    return this.#observe(sessionId, { signal, projectionMode: 'none' }, use)
  }

  /**
   * @template T
   * @param {string} sessionId
   * @param {object} options
   * @param {(observation: any) => T} use
   */
  async #observe(sessionId, options, use) {
    const observation = await this.#harness.service('sessionQuery', 'observeSession').observeSession(sessionId, options)
    try {
      return use(observation)
    } finally {
      observation[Symbol.dispose]()
    }
  }

  /**
   * @param {string} sessionId
   * @returns {Promise<any>} the session's agent
   */
  async wake(sessionId) {
    // resolveAgent refuses a subagent's session even when it is live.
    const live = this.#harness.liveAgent(sessionId)
    if (live) return live
    const { agent, error } = await this.#controller.resolveAgent(sessionId)
    if (error) throw refusalOf(error)
    return agent
  }

  /** @param {object} session */
  create(session) {
    return this.#controller.create(session)
  }

  /** @param {string} sessionId */
  fork(sessionId) {
    return this.#harness.service(this.name, 'fork').fork({ sessionId }, new AbortController().signal)
  }

  /**
   * @param {string} requestId
   * @param {object} prompt
   */
  prompt(requestId, prompt) {
    // The signal is required, but a prompt that has been handed over is not taken back.
    return this.#controller.prompt({ requestId, ...prompt }, new AbortController().signal)
  }

  /** @param {object} update */
  updateQueue(update) {
    return this.#controller.updateQueue(update)
  }

  /** @returns {Promise<{groups: any[], failures: any[]}>} */
  models() {
    return this.#controller.modelCatalog()
  }

  /**
   * @param {any} agent
   * @param {object} choice
   */
  async selectModel(agent, choice) {
    const select = typeof agent.model?.select === 'function'
      ? (/** @type {object} */ selection) => agent.model.select(selection)
      : privateModelSelector(this.#controller, agent)
    if (!select) {
      return withoutSavingDefault(this.#harness.service('agentDefaultModel'), () => this.#controller.selectModel({ sessionId: agent.id, ...choice }))
    }
    const llm = this.#harness.service('llm', 'resolveCallConfig')
    const { provider, model, reasoningEffort } = await llm.resolveCallConfig(choice).catch((/** @type {unknown} */ error) => {
      throw new Refusal('model-unavailable', messageOf(error))
    })
    // The Harness's log refuses a key whose value is undefined.
    return select({ provider, model, ...(reasoningEffort === undefined ? {} : { reasoningEffort }) })
  }

  async agentPresets() {
    const service = this.#harness.service('agentPresets', 'list')
    /** @type {any[]} */
    const presets = await service.list()
    return { presets: presets.map(({ id, trust, name, description }) => ({ id, trust, name, description, isDefault: id === service.defaultId })) }
  }

  /**
   * Reads the projection, since what permissionPresets.current takes changed within this line.
   * @param {any} agent
   */
  async permission(agent) {
    const { signal } = new AbortController()
    const preset = await this.#observe(agent.id, { signal, projectionMode: 'all' }, ({ projections }) => projections?.values?.permissions?.currentValue)
    if (preset === undefined) throw unavailable('permissionPresets service')
    return preset
  }
}
