// One load of the row: keeps a sidecar running for it until it is disposed.
import { readFileSync, rmSync } from 'node:fs'
import { setTimeout as delay } from 'node:timers/promises'
import { sidecarCommand } from './binary.js'
import { Control } from './control.js'
import { BUNDLE_DIR, activationFacts } from './facts.js'
import { forward } from './forward.js'
import { guarded, messageOf, report, warn } from './report.js'
import { Sidecar } from './sidecar.js'
import { isTrusted } from './trust.js'

/** The pause before each restart in a row; the last one repeats. */
const BACKOFF_MS = [0, 100, 250, 500, 1000, 2000, 5000, 10_000, 30_000]
/** A sidecar that served for this long was not dying of its start. */
const STABLE_MS = 2000
/** How long a disposed sidecar may drain. The Harness waits 5 s. */
const DRAIN_MS = 4000

export class Activation {
  #stopping = new AbortController()
  /** @type {Promise<void> | undefined} */
  #running
  /** @type {Set<string>} files to remove at disposal */
  #files = new Set()
  #ctx
  #facts
  #harness
  #routes

  /**
   * @param {import('./harness.js').Context} ctx
   * @param {unknown} config
   * @param {import('./harness.js').Harness} harness
   * @param {import('./routes.js').Routes} routes
   */
  constructor(ctx, config, harness, routes) {
    this.#ctx = ctx
    this.#facts = activationFacts(ctx, config)
    this.#harness = harness
    this.#routes = routes
  }

  /** @param {Promise<void> | undefined} previousStopped two sidecars must never share the store */
  start(previousStopped) {
    this.#routes.attach(this.#ctx.get('webServer'), this.#facts.config?.path)
    this.#running = Promise.resolve(previousStopped).then(() => this.#supervise()).catch(report)
  }

  /** Lets the sidecar drain and removes its files. Safe to call twice. */
  async stop() {
    this.#stopping.abort()
    await this.#running
    for (const path of this.#files) {
      try {
        if (JSON.parse(readFileSync(path, 'utf8')).instanceId === this.#facts.id) rmSync(path)
      } catch {
        // It is gone already, or no longer ours.
      }
    }
  }

  async #supervise() {
    const { signal } = this.#stopping
    let failures = 0
    while (!signal.aborted) {
      this.#routes.suspend('The sidecar is starting.', true)
      const { cause, servedMs } = await this.#runSidecar().catch((error) => ({ cause: messageOf(error), servedMs: 0 }))
      if (signal.aborted) return
      if (servedMs >= STABLE_MS) failures = 0
      const pause = BACKOFF_MS[Math.min(failures++, BACKOFF_MS.length - 1)] ?? 0
      const advice = failures > 3 ? ' To retry at once, fix the cause and then edit the dsh-mcp-server row or restart the Harness.' : ''
      warn(`${cause}\n[dsh-mcp] Starting the sidecar again in ${pause} ms.${advice}`)
      this.#routes.suspend(cause, pause < 1000)
      await delay(pause, undefined, { signal, ref: false }).catch(() => {})
    }
  }

  /** Runs one sidecar to its end. */
  async #runSidecar() {
    const { signal } = this.#stopping
    const onBuild = (/** @type {string} */ message) => {
      warn(message)
      this.#routes.suspend('The sidecar is being built.', false)
    }
    const command = await sidecarCommand(BUNDLE_DIR, { signal, onBuild })
    signal.throwIfAborted()

    const sidecar = new Sidecar(command)
    /** @type {Control | undefined} */
    let control
    let servingSince = Infinity
    const drain = guarded(() => {
      this.#routes.suspend('The sidecar is reloading.', true)
      if (control) control.dispose()
      else sidecar.kill('was disposed')
      setTimeout(() => sidecar.kill('did not stop when asked'), DRAIN_MS).unref()
    })
    signal.addEventListener('abort', drain)

    const channel = await sidecar.connected
    if (channel && !signal.aborted) {
      /** @type {import('./routes.js').Handler} */
      const handler = (route, req, res) =>
        forward(channel, { route, trusted: isTrusted(this.#ctx, req), afterBatch: control?.sendNotices() }, req, res)
      control = new Control(channel, this.#facts, this.#harness, {
        route: ({ path }) => {
          servingSince = Math.min(servingSince, performance.now())
          return signal.aborted || !channel.usable || this.#routes.claim(path, handler)
        },
        removeOnDispose: ({ path }) => void this.#files.add(path),
      })
      control.ended.then(guarded(() => {
        if (!control) return
        if (!signal.aborted) this.#routes.suspend('The sidecar is restarting.', true)
        setTimeout(() => sidecar.kill('closed the plugin socket'), DRAIN_MS).unref()
      }))
    }
    const cause = await sidecar.ended
    signal.removeEventListener('abort', drain)
    control?.close()
    control = undefined
    return { cause, servedMs: performance.now() - servingSince }
  }
}
