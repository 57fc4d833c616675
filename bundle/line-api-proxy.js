// The old line, 0.1.0-rc.7 to 0.1.1, whose API is the apiProxy service.
import { randomUUID } from 'node:crypto'
import { withoutListeningTo, withoutSavingDefault } from './private.js'
import { Refusal, refusalOf } from './refusal.js'
import { guarded, messageOf } from './report.js'
import { notPending } from './requests.js'

export class ApiProxyLine {
  name = 'apiProxy'
  /** @type {string[]} services that only this line calls */
  needs = []
  /** @type {AbortController | undefined} */
  #listening
  #listing = Promise.resolve()
  #harness

  /** @param {import('./harness.js').Harness} harness */
  constructor(harness) {
    this.#harness = harness
  }

  /**
   * Joins the page's own answerer, as one more window. Winning the approval waterfall instead
   * would leave a stale card on the page, and questions have no waterfall here.
   */
  mount() {
    const { ctx, feed } = this.#harness
    this.unmount()
    feed.requests.clear()
    const api = ctx.get(this.name)
    if (!api) return
    const { signal } = (this.#listening = new AbortController())
    // We need only the requests. A frame for every token chunk would cost a quarter more CPU.
    const frames = withoutListeningTo(ctx, 'session/event', () => api.events.mux({ rpcId: randomUUID(), payload: {} }, signal))
    guarded(async () => {
      for await (const { rpcId, payload } of frames) {
        if (!signal.aborted) this.#onFrame(rpcId, payload)
      }
    })()
  }

  unmount() {
    this.#listening?.abort()
  }

  /**
   * @param {string} rpcId
   * @param {any} frame
   */
  #onFrame(rpcId, { type, sessionId, approvalId, toolName, callId, reason, questions, questionRpcId, outcome }) {
    const { requests } = this.#harness.feed
    if (type === 'approval/requested') {
      const settle = (/** @type {string} */ ours) => this.#respond(rpcId, { ok: true, value: { sessionId, approvalId, outcome: ours } })
      requests.open({ sessionId, request: { key: approvalId, approvalId, toolName, callId, reason }, settle })
    } else if (type === 'question/requested') {
      const declined = { ok: false, error: { code: 'cancelled', message: 'declined', details: {} } }
      requests.open({
        sessionId,
        request: { key: rpcId, questions },
        settle: (_, answer) => this.#respond(rpcId, answer ? { ok: true, value: { sessionId, answer } } : declined),
      })
    } else if (type === 'approval/resolved' || type === 'question/resolved') {
      requests.close(approvalId ?? questionRpcId, outcome)
    }
  }

  /**
   * @param {string} rpcId
   * @param {object} result
   */
  async #respond(rpcId, result) {
    const { accepted, reason } = await this.#harness.service(this.name).respond({ type: 'client-response', rpcId, result })
    if (!accepted) throw reason === 'not-pending' ? notPending() : new Refusal(reason, 'the answer does not fit the request')
  }

  /**
   * @param {string} domain
   * @param {string} method
   * @param {object} [payload]
   * @param {string} [rpcId]
   */
  async #call(domain, method, payload = {}, rpcId = randomUUID()) {
    const { result } = await this.#harness.service(this.name)[domain][method]({ rpcId, payload }, new AbortController().signal)
    if (!result.ok) throw refusalOf(result.error)
    return result.value
  }

  describe() {
    return this.#call('host', 'describe')
  }

  /**
   * This scans every stored session and cannot be cancelled, so scans take turns: those of
   * sidecars that have died must not pile up in the Harness.
   * @param {AbortSignal} signal
   * @returns {Promise<any[]>}
   */
  list(signal) {
    const listed = this.#listing.then(async () => {
      signal.throwIfAborted()
      return (await this.#call('sessions', 'list')).items
    })
    this.#listing = listed.then(() => {}, () => {})
    return listed
  }

  /**
   * Shows a session's log to use, without waking it. A live one is shown in this very tick.
   * @param {string} sessionId
   * @param {AbortSignal} signal
   * @param {(session: {header: any, events: any[]}) => object} use
   */
  read(sessionId, signal, use) {
    const live = this.#harness.service('sessions').get(sessionId)
    if (live) return use(live)
    return this.#harness.service('sessionPersistence').inspect(sessionId, signal).then(
      (/** @type {any} */ { meta, events }) => use({ header: meta, events }),
      (/** @type {unknown} */ error) => {
        // This line gives the error no code, and looks for a file even if the id is too long to name one.
        const notFound = `session "${sessionId}" not found`
        throw messageOf(error) === notFound || refusalOf(error).code === 'ENAMETOOLONG' ? new Refusal('session-not-found', notFound) : error
      },
    )
  }

  /**
   * @param {string} sessionId
   * @returns {Promise<any>} the session's agent
   */
  async wake(sessionId) {
    // Asking for its models is the only call that resumes a session and changes nothing.
    if (!this.#harness.liveAgent(sessionId)) await this.#call('sessions', 'models', { sessionId })
    return this.#harness.liveAgent(sessionId)
  }

  /** @param {object} session */
  create(session) {
    return this.#call('sessions', 'create', session)
  }

  /** @param {string} sessionId */
  fork(sessionId) {
    return this.#call('sessions', 'fork', { sessionId })
  }

  /**
   * @param {string} requestId
   * @param {object} prompt
   */
  prompt(requestId, prompt) {
    return this.#call('sessions', 'prompt', prompt, requestId)
  }

  /** @param {object} update */
  updateQueue(update) {
    return this.#call('sessions', 'updateQueue', update)
  }

  /** @returns {Promise<{groups: any[], failures: any[]}>} */
  models() {
    return this.#call('llm', 'models')
  }

  /**
   * @param {any} agent
   * @param {object} choice
   */
  selectModel(agent, choice) {
    const select = () => this.#call('sessions', 'selectModel', { sessionId: agent.id, ...choice })
    return withoutSavingDefault(this.#harness.service('agentDefaultModel'), select)
  }

  agentPresets() {
    return this.#call('agentPresets', 'list')
  }

  /** @param {any} agent */
  permission(agent) {
    return this.#harness.service('permissionPresets').current(agent.session.events)
  }
}
