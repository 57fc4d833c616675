// What the package's commands share: find the binary and hand the process over to it.

import { spawn } from 'node:child_process'
import { constants } from 'node:os'
import { fileURLToPath } from 'node:url'
import { sidecarCommand } from '../bundle/binary.js'

/**
 * Runs dsh-mcp with these arguments, then the user's.
 * @param {string[]} leading
 */
export async function launch(...leading) {
  const args = [...leading, ...process.argv.slice(2)]
  const binary = await findBinary(args).catch(fail)
  // Replacing this process frees its memory, and lets the bridge see the client as its parent.
  if (process.platform !== 'win32') process.execve?.(binary, [binary, ...args], process.env)

  const child = spawn(binary, args, { stdio: 'inherit', windowsHide: true })
  for (const signal of /** @type {const} */ (['SIGINT', 'SIGTERM', 'SIGHUP'])) process.on(signal, () => child.kill(signal))
  child.on('error', fail)
  child.on('exit', (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code))
}

/** @param {string[]} args */
async function findBinary(args) {
  const building = new AbortController()
  /** @param {string} message */
  const onBuild = (message) => {
    // The Harness's boot waits for the selfcheck's first answer. The shim builds, and the Harness tries again.
    if (args.includes('--selfcheck')) building.abort(new Error('the selfcheck waits for the sidecar to be built'))
    else console.error(`dsh-mcp: ${message}`)
  }
  const [binary] = await sidecarCommand(fileURLToPath(new URL('..', import.meta.url)), { signal: building.signal, onBuild })
  return binary
}

/**
 * @param {Error} error
 * @returns {never}
 */
function fail(error) {
  console.error(`dsh-mcp: ${error.message}`)
  process.exit(1)
}
