// Errors of host calls, with the codes of cordis/errors.go.
import { messageOf } from './report.js'

/** The names that the Harness's lines give to what the sidecar knows by one code. */
const COMMON_CODES = new Map([
  ['session/not-found', 'session-not-found'],
  ['SESSION_QUERY_SESSION_NOT_FOUND', 'session-not-found'],
  ['WorkspaceUnknownSessionError', 'session-not-found'],
  ['WorkspaceActiveSessionError', 'session-active'],
  ['session/model-unavailable', 'model-unavailable'],
  ['agent-preset/not-found', 'agent-preset-not-found'],
  ['UnknownPresetError', 'agent-preset-not-found'],
  ['session/queue-item-not-found', 'queue-item-not-found'],
  ['workspace/not-found', 'workspace-not-found'],
])

export class Refusal extends Error {
  /**
   * @param {string} code
   * @param {string} message
   * @param {unknown} [details]
   */
  constructor(code, message, details) {
    super(message)
    this.code = code
    this.details = details
  }

  toJSON() {
    return { code: this.code, message: this.message, details: this.details }
  }
}

/** @param {any} error anything that the Harness throws or returns as an error */
export function refusalOf(error) {
  const own = typeof error?.code === 'string' ? error.code : undefined
  const code = COMMON_CODES.get(own ?? error?.name) ?? COMMON_CODES.get(error?.constructor?.name) ?? own ?? 'internal'
  return new Refusal(code, messageOf(error?.message ?? error), error?.details)
}

/** @param {string} what a service, or a method of one */
export function unavailable(what) {
  return new Refusal('unavailable', `this Harness has no ${what}`, { missing: what })
}

/**
 * Waits for a call, and takes one kind of refusal for success.
 * @param {string} code
 * @param {() => unknown} call
 */
export async function tolerating(code, call) {
  try {
    await call()
  } catch (error) {
    if (refusalOf(error).code !== code) throw error
  }
}
