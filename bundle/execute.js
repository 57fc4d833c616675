// Our own commands, run through the Harness's shell in a session's sandbox.
import { rm } from 'node:fs/promises'
import { LONGEST_WAIT_MS } from './jobs.js'
import { unavailable } from './refusal.js'
import { afterAbandonedWrites, write } from './writes.js'

/** @typedef {import('./harness.js').Harness} Harness */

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
    const start = shell?.execute ?? shell?.start
    if (typeof start !== 'function') throw unavailable('shell.execute or shell.start')
    const sandboxPolicy = harness.service('sandboxPolicy', 'resolve').resolve({ session: agent.session })
    if (shell.sandboxMode === undefined && sandboxPolicy.mode !== 'danger-full-access') throw unavailable("shell that keeps to the session's sandbox")

    // The shell's own timeout is capped at ten minutes.
    const timeout = AbortSignal.timeout(Math.min(timeoutMs, LONGEST_WAIT_MS))
    const request = { command: PRELUDE + command, workdir: sandboxPolicy.workspaceRoot, sandboxPolicy, onExpiry: 'none', signal: AbortSignal.any([signal, timeout]) }
    const running = await start.call(shell, shell.resolve(request))
    await running.done
    const timedOut = timeout.aborted
    const { delta, lossy, stdoutSpillPath, stderrSpillPath } = running.readOutput()
    await Promise.allSettled([stdoutSpillPath, stderrSpillPath].filter(Boolean).map((path) => rm(path)))
    if (running.sandbox?.runnerFailed) throw unavailable(`working sandbox (${delta.trim()})`)
    return { exitCode: timedOut ? null : running.exitCode, signal: running.signal, timedOut, output: delta, truncated: lossy }
  }))
}
