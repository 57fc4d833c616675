// Holds up the Harness's reads of stored logs for as long as a file exists.
import { existsSync } from 'node:fs'
import { setTimeout as delay } from 'node:timers/promises'

export const name = 'slow-disk'
export const inject = ['sessionPersistence']

/** @param {any} ctx */
export function apply(ctx) {
  const prototype = Object.getPrototypeOf(ctx.sessionPersistence)
  const { inspect } = prototype
  prototype.inspect = async function (/** @type {string} */ id, /** @type {AbortSignal | undefined} */ signal) {
    while (existsSync(`${process.env.HOME}/hold-reads`)) await delay(50, undefined, { signal })
    return inspect.call(this, id, signal)
  }
  ctx.effect(() => () => void (prototype.inspect = inspect))
}
