// Our own commands, run through the Harness's shell in a session's sandbox.
import { rm } from 'node:fs/promises'
import { unavailable } from './refusal.js'
import { afterAbandonedWrites, write } from './writes.js'

/** @typedef {import('./harness.js').Harness} Harness */

/** The longest that a timer can wait. */
const LONGEST_MS = 2 ** 31 - 1
/** On a line of its own, so that it has run before bash finds fault with the command. */
const PRELUDE = process.platform === 'win32' ? '' : 'exec 2>&1; set -o pipefail\n'

/**
 * Waits first for a command whose caller has left to die, so that two never share the folder.
 * @param {Harness} harness
 * @param {{sessionId: string, command: string, timeoutMs: number}} execution
 * @param {AbortSignal} signal
 */
export function execute(harness, { sessionId, command, timeoutMs }, signal) {
  return afterAbandonedWrites(sessionId, () => write(harness, sessionId, signal, async (agent) => {
    const shell = harness.serviceFor(agent, 'shell')
    if (typeof shell?.start !== 'function') throw unavailable('shell.start')
    const sandboxPolicy = harness.service('sandboxPolicy', 'resolve').resolve({ session: agent.session })
    if (shell.sandboxMode === undefined && sandboxPolicy.mode !== 'danger-full-access') throw unavailable("shell that keeps to the session's sandbox")

    // A command in the foreground would be cut off at the shell's own limit of ten minutes.
    const timeout = AbortSignal.timeout(Math.min(timeoutMs, LONGEST_MS))
    const request = { command: PRELUDE + command, workdir: sandboxPolicy.workspaceRoot, sandboxPolicy, signal: AbortSignal.any([signal, timeout]) }
    const running = await shell.start(shell.resolve(request))
    await running.done
    const timedOut = timeout.aborted
    const { delta, lossy, stdoutSpillPath, stderrSpillPath } = running.readOutput()
    await Promise.allSettled([stdoutSpillPath, stderrSpillPath].filter(Boolean).map((path) => rm(path)))
    if (running.sandbox?.runnerFailed) throw unavailable(`working sandbox (${delta.trim()})`)
    return { exitCode: timedOut ? null : running.exitCode, signal: running.signal, timedOut, output: delta, truncated: lossy }
  }))
}
