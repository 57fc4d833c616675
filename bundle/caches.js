// A folder beside the workspace in which a session's sandboxed commands may keep their caches.
import { realpathSync } from 'node:fs'
import { basename } from 'node:path'
import { adjustConfinement } from './private.js'
import { Refusal, unavailable } from './refusal.js'
import { messageOf, report } from './report.js'

export class Caches {
  /** @type {Map<string, {dir: string, prelude: string}>} */
  #bySession = new Map()
  #harness

  /** @param {import('./harness.js').Harness} harness */
  constructor(harness) {
    this.#harness = harness
  }

  /** @param {{sessionId: string, dir: string, prelude: string}} cache prelude is shell code that points tools at dir */
  set({ sessionId, dir, prelude }) {
    if (!dir) return void this.#bySession.delete(sessionId)
    if (process.platform === 'win32') throw unavailable('way to let a sandboxed command write in a cache folder on Windows')
    adjustConfinement(this.#harness.service('sandbox', 'confine'), (argv, policy) => this.#widen(argv, policy))
    try {
      this.#bySession.set(sessionId, { dir: realpathSync.native(dir), prelude })
    } catch (error) {
      throw new Refusal('bad-request', `cannot use the cache folder: ${messageOf(error)}`)
    }
  }

  /**
   * @param {string[]} argv the sandbox's runner with its arguments, `--`, and the command
   * @param {{mode: string, sessionId: string}} policy
   */
  #widen(argv, { mode, sessionId }) {
    const cache = this.#harness.subagents.lineage(sessionId).map((id) => this.#bySession.get(id)).find(Boolean)
    const end = argv.indexOf('--')
    if (!cache || mode !== 'workspace-write' || end < 0) return argv
    try {
      // A link in its place would open whatever it points at.
      const runner = realpathSync.native(cache.dir) === cache.dir && withWritable(argv.slice(0, end), cache.dir)
      if (runner) return [...runner, '--', '/bin/sh', '-c', `DSH_MCP_CACHE=$1; shift\n${cache.prelude}\nexec "$@"`, 'sh', cache.dir, ...argv.slice(end + 1)]
    } catch (error) {
      report(error)
    }
    return argv
  }
}

/**
 * @param {string[]} runner
 * @param {string} dir
 * @returns {string[] | undefined} undefined for a runner that we do not know
 */
function withWritable(runner, dir) {
  if (runner.includes('--ro-bind')) return [...runner, '--bind', dir, dir]
  if (runner.includes('--rw')) return [...runner, '--rw', dir]
  if (basename(runner[0] ?? '') !== 'sandbox-exec') return undefined
  return runner.map((word, i) => (runner[i - 1] === '-p' ? `${word} (allow file-write* (subpath "${dir.replaceAll(/["\\]/g, '\\$&')}"))` : word))
}
