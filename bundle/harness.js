// The Harness as the shim sees it: its services, its line's adapter and its feed.
import { setTimeout as delay } from 'node:timers/promises'
import { Asking } from './asking.js'
import { Caches } from './caches.js'
import { Feed } from './feed.js'
import { Inherited } from './inherited.js'
import { Jobs } from './jobs.js'
import { ApiProxyLine } from './line-api-proxy.js'
import { SessionControllerLine } from './line-session-controller.js'
import { Outcomes } from './outcomes.js'
import { restorePatched } from './private.js'
import { refusalOf, unavailable } from './refusal.js'
import { guarded } from './report.js'
import { Subagents } from './subagents.js'
import { Withheld } from './withheld.js'

/**
 * The part of a Cordis context that the shim uses. Services differ by version, so have no types.
 * @typedef {object} Context
 * @property {Context} root
 * @property {string} baseUrl
 * @property {(name: string) => any} get
 * @property {(name: string, listener: (...args: any[]) => unknown, options?: object) => () => void} on
 * @property {(name: string, ...args: unknown[]) => void} emit
 * @property {(names: string[], callback: () => void) => unknown} inject
 * @property {(setup: () => () => unknown) => unknown} effect
 */

/** The longest that calls wait for services while the Harness boots. */
const BOOT_MS = 20_000

export class Harness {
  /** @type {Promise<unknown> | undefined} set until a line's service is up or the boot is over */
  mounting
  /** @type {Promise<unknown> | undefined} set until the boot is over */
  booting
  /** @type {(() => void)[]} */
  #listeners = []

  /** @param {Context} ctx */
  constructor(ctx) {
    this.ctx = ctx
    this.feed = new Feed(this)
    this.subagents = new Subagents(this)
    this.jobs = new Jobs(this)
    this.outcomes = new Outcomes(this)
    this.caches = new Caches(this)
    this.withheld = new Withheld(this)
    this.inherited = new Inherited(this)
    this.asking = new Asking(this)
    this.lines = [new SessionControllerLine(this), new ApiProxyLine(this)]
  }

  /** @param {Context} ctx the latest activation's */
  attach(ctx) {
    this.ctx = ctx
    const mounted = new Promise((resolve) => {
      // A required inject of either service would wait for ever on the other line.
      for (const line of this.lines) {
        ctx.inject([line.name], guarded(() => {
          resolve(undefined)
          line.mount()
          this.feed.reset()
        }))
      }
    })
    ctx.inject(['jobs'], guarded(() => this.jobs.mount()))
    const booted = Promise.race([ctx.get('loader')?.await?.(), delay(BOOT_MS, undefined, { ref: false })]).catch(() => {})
    this.booting = booted.then(() => (this.booting = undefined))
    this.mounting = Promise.race([mounted, booted]).then(() => (this.mounting = undefined))
  }

  release() {
    for (const stop of this.#listeners) stop()
    for (const line of this.lines) line.unmount()
    this.jobs.unmount()
    this.feed.requests.passUnattended()
    this.withheld.release()
    this.asking.release()
    restorePatched()
  }

  /**
   * Listens on the root, so as to miss nothing while the row drains or reloads.
   * @param {string} event
   * @param {(...args: any[]) => unknown} listener
   */
  listen(event, listener) {
    this.#listeners.push(this.ctx.root.on(event, listener, { global: true, prepend: true }))
  }

  /** The adapter for the line whose service is mounted, if any. */
  findLine() {
    return this.lines.find((line) => this.ctx.get(line.name))
  }

  get line() {
    const line = this.findLine()
    if (!line) throw unavailable('sessionController or apiProxy service')
    return line
  }

  /**
   * @param {string} name
   * @param {string} [method] one that the caller needs and some versions lack
   */
  service(name, method) {
    const service = this.ctx.get(name)
    if (!service) throw unavailable(`${name} service`)
    if (method && typeof service[method] !== 'function') throw unavailable(`${name}.${method}`)
    return service
  }

  /**
   * The service that an agent's tools use: its preset's own, or else the Harness's.
   * @param {unknown} agent
   * @param {string} name
   */
  serviceFor(agent, name) {
    return this.ctx.get('agentPresets')?.serviceFor?.(agent, name) ?? this.ctx.get(name)
  }

  /** @param {string} sessionId */
  liveAgent(sessionId) {
    return this.ctx.get('agents')?.get(sessionId)
  }

  /**
   * Services mount in any order, so one that is missing during the boot may yet come.
   * @param {() => unknown} call
   */
  async retryAfterBoot(call) {
    try {
      return await call()
    } catch (error) {
      if (refusalOf(error).code !== 'unavailable') throw error
      await this.booting
      return call()
    }
  }
}
