// The bundle's entry point. An error that escaped from here would end the whole Harness.
import { Activation } from './activation.js'
import { Harness } from './harness.js'
import { serveSessionLinks } from './page.js'
import { guarded, report } from './report.js'
import { Routes } from './routes.js'

export const name = 'dsh-mcp-server'
export const inject = ['webServer']

/** How long after a disposal the row may come back and find its routes and requests as they were. */
const RELOAD_GRACE_MS = 3000

/**
 * What outlives a config reload, which disposes of the row but keeps this module.
 * @type {{harness: Harness, routes: Routes, latest?: Activation} | undefined}
 */
let resident

/**
 * Starts the sidecar in the background, so that the Harness's boot never waits for it.
 * @param {import('./harness.js').Context} ctx
 * @param {unknown} config
 */
export function apply(ctx, config) {
  guarded(() => {
    const shared = (resident ??= { harness: new Harness(ctx), routes: new Routes() })
    const activation = new Activation(ctx, config, shared.harness, shared.routes)
    ctx.effect(() => async () => {
      await activation.stop().catch(report)
      setTimeout(guarded(() => releaseAfter(activation)), RELOAD_GRACE_MS).unref()
    })
    // Later Harness lines may apply the new row before they dispose of the old one.
    const previousStopped = shared.latest?.stop().catch(report)
    shared.latest = activation
    shared.harness.attach(ctx)
    activation.start(previousStopped)
    ctx.effect(() => serveSessionLinks(ctx.get('webServer')))
  })()
}

/** @param {Activation} activation */
function releaseAfter(activation) {
  if (resident?.latest !== activation) return
  const { harness, routes } = resident
  resident = undefined
  routes.release()
  harness.release()
}
