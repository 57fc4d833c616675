// Our routes on the Harness's web server. They stay up while sidecars come and go, because
// without one the Harness would answer with its HTML page.
import { answerUnavailable } from './failure.js'
import { guarded, report } from './report.js'

/** @typedef {import('node:http').IncomingMessage} Request */
/** @typedef {import('node:http').ServerResponse} Response */
/** @typedef {(route: string, req: Request, res: Response) => void} Handler */

/** How long a request waits for a sidecar that is on its way. */
const HOLD_MS = 5000
/** A sidecar claims its routes together; one left unclaimed this long is no longer configured. */
const UNCLAIMED_MS = 2000

export class Routes {
  /** @type {any} */
  #webServer
  /** @type {Map<string, {unregister: () => void, handler?: Handler}>} */
  #routes = new Map()
  /** @type {Set<() => void>} held requests, each of which looks again when called */
  #held = new Set()
  #cause = ''
  #soon = false
  /** @type {NodeJS.Timeout | undefined} */
  #sweep

  /**
   * Moves the routes to this activation's web server, which may be a new one.
   * @param {any} webServer
   * @param {unknown} configuredPath held ready, so that it can say why if no sidecar ever starts
   */
  attach(webServer, configuredPath) {
    const configured = typeof configuredPath === 'string' && configuredPath.trim()
    const paths = new Set(this.#routes.keys()).add(configured && /^\/.*[^/]$/.test(configured) ? configured : '/mcp')
    for (const route of this.#routes.values()) route.unregister()
    this.#routes.clear()
    this.#webServer = webServer
    for (const path of paths) this.#register(path)
    this.suspend('The sidecar is starting.', true)
  }

  /**
   * @param {string} path
   * @param {Handler} handler
   * @returns {boolean} false if another plugin has the path
   */
  claim(path, handler) {
    const route = this.#routes.get(path) ?? this.#register(path)
    if (!route) return false
    route.handler = handler
    clearTimeout(this.#sweep)
    this.#sweep = setTimeout(guarded(() => this.#dropUnclaimed()), UNCLAIMED_MS).unref()
    this.#wake()
    return true
  }

  /**
   * Takes every route from the sidecar.
   * @param {string} cause what callers are told
   * @param {boolean} soon whether a sidecar is worth waiting for
   */
  suspend(cause, soon) {
    clearTimeout(this.#sweep)
    for (const route of this.#routes.values()) route.handler = undefined
    this.#cause = cause
    this.#soon = soon
    this.#wake()
  }

  release() {
    this.suspend('The dsh-mcp-server row was removed.', false)
    this.#dropUnclaimed()
  }

  /** @param {string} path */
  #register(path) {
    const handler = (/** @type {Request} */ req, /** @type {Response} */ res) => this.#dispatch(path, req, res)
    try {
      // We check the bearer token ourselves; from 0.2.3 the default would demand the page's cookie.
      this.#routes.set(path, { unregister: this.#webServer.register({ kind: 'exact', path, auth: 'anonymous', handler }) })
    } catch {
      return undefined
    }
    return this.#routes.get(path)
  }

  #dropUnclaimed() {
    for (const [path, route] of this.#routes) {
      if (route.handler) continue
      this.#routes.delete(path)
      route.unregister()
    }
    this.#wake()
  }

  #wake() {
    for (const lookAgain of this.#held) lookAgain()
  }

  /**
   * @param {string} path
   * @param {Request} req
   * @param {Response} res
   */
  async #dispatch(path, req, res) {
    try {
      // By the next microtask Node has parsed whatever came in the same packet as the headers.
      await (this.#isAwaited(path) ? this.#hold(path) : undefined)
      const route = this.#routes.get(path)
      if (res.destroyed) return
      if (route?.handler) route.handler(path, req, res)
      else answerUnavailable(req, res, route ? this.#cause : 'This path is no longer configured.')
    } catch (error) {
      report(error)
      res.destroy()
    }
  }

  /** @param {string} path */
  #isAwaited(path) {
    return this.#soon && this.#routes.has(path) && !this.#routes.get(path)?.handler
  }

  /**
   * @param {string} path
   * @returns {Promise<void>}
   */
  #hold(path) {
    return new Promise((resolve) => {
      const end = () => {
        clearTimeout(timer)
        this.#held.delete(lookAgain)
        resolve()
      }
      const lookAgain = () => void (this.#isAwaited(path) || end())
      const timer = setTimeout(end, HOLD_MS).unref()
      this.#held.add(lookAgain)
    })
  }
}
