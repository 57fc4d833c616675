// Telling the user what went wrong. The Harness's plugin logger prints nothing, so this is stderr.

/** @param {string} message */
export function warn(message) {
  console.error(`[dsh-mcp] ${message}`)
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error)
}

/** @param {unknown} error a fault of the shim's own */
export function report(error) {
  warn(`unexpected error: ${(error instanceof Error && error.stack) || messageOf(error)}`)
}

/**
 * Wraps a callback of the Harness or of Node so that nothing it throws or rejects can escape.
 * @template {unknown[]} A
 * @param {(...args: A) => unknown} callback
 * @returns {(...args: A) => void}
 */
export function guarded(callback) {
  return (...args) => {
    try {
      const result = callback(...args)
      if (result instanceof Promise) result.catch(report)
    } catch (error) {
      report(error)
    }
  }
}
