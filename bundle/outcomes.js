// What tool calls really did. The Harness tells that once, and logs only the text that the model sees.
import { isAbsolute } from 'node:path'
import { guarded } from './report.js'

/** How many outcomes are remembered, and how much text of overwritten files. The oldest go first. */
const REMEMBERED = 100_000
const TEXT_CHARS = 16 << 20
const FILE_CHARS = 1 << 20

const SHELLS = new Set(['bash', 'pwsh'])

/**
 * @typedef {{path: string, created?: boolean, deleted?: boolean, before?: string}} Written
 * @typedef {{command?: object, wrote?: Written[]}} Outcome the fields of cordis.ToolResult
 */

/**
 * By session and seq, since a model may use a call's id twice. This lasts as long as the Harness's process.
 * @type {Map<string, Outcome>}
 */
const logged = new Map()
/** @type {Set<Written>} those that hold text */
const texts = new Set()
let textChars = 0

export class Outcomes {
  /** @type {WeakMap<object, Map<string, Written | undefined>>} the files that each call set out to write */
  #writes = new WeakMap()
  /** @type {WeakMap<object, Map<string, Outcome>>} each session's calls that have ended and are yet to be logged */
  #unlogged = new WeakMap()

  /** @param {import('./harness.js').Harness} harness */
  constructor(harness) {
    const intend = guarded(({ targetKey }, /** @type {object} */ exec) => {
      const writes = this.#writes.get(exec) ?? new Map()
      if (exec && !writes.has(targetKey)) this.#writes.set(exec, writes.set(targetKey, undefined))
    })
    for (const event of ['fs/write-intent', 'fs/edit-intent', 'fs/delete-intent']) {
      harness.listen(event, (target, exec, next) => {
        intend(target, exec)
        return next()
      })
    }
    // Reads are observed too, but announce no intent.
    harness.listen('fs/observed', guarded(({ targetKey, displayPath }, { kind }, exec) => {
      const writes = this.#writes.get(exec)
      if (writes?.has(targetKey)) writes.set(targetKey, { path: isAbsolute(targetKey) ? targetKey : displayPath, deleted: kind === 'absent' })
    }))
    harness.listen('tools/result', guarded((exec, result) => this.#ended(exec, result)))
  }

  /**
   * Files the outcome of a call under the event that logs its result.
   * @param {any} session
   * @param {any} event
   */
  noteLogged(session, { type, seq, data, surfaceOp }) {
    const unlogged = this.#unlogged.get(session)
    if (type === 'turn/end') unlogged?.clear()
    if (!unlogged?.size || !/^tool\/(result|(code|ptc)-dispatch)$/.test(type) || surfaceOp?.op === 'replace') return
    const callId = data.subCallId ?? data.message?.toolCallId ?? data.message?.source?.callId
    const outcome = unlogged.get(callId)
    if (!outcome) return
    unlogged.delete(callId)
    logged.set(`${session.id}:${seq}`, outcome)
    if (logged.size > REMEMBERED) logged.delete(logged.keys().next().value ?? '')
  }

  /**
   * @param {any} exec
   * @param {any} result
   */
  #ended(exec, { value }) {
    const command = SHELLS.has(exec.name) ? commandOf(value) : undefined
    // Only apply_patch deletes. The other tools observe that a file is missing when they fail for that.
    const wrote = [...(this.#writes.get(exec)?.values() ?? [])].flatMap((file) => (file && (!file.deleted || exec.name === 'apply_patch') ? [file] : []))
    const [only] = wrote
    if (!exec.agent || !(command || only)) return
    if (only && wrote.length === 1) {
      only.created = value?.operation === 'create' || exec.arguments?.command === 'create'
      keepText(only, value?.before)
    }
    const unlogged = this.#unlogged.get(exec.agent.session) ?? new Map()
    this.#unlogged.set(exec.agent.session, unlogged.set(exec.callId, { command, wrote: only && wrote }))
  }
}

/**
 * @param {string} sessionId
 * @param {number} seq
 * @param {boolean} [fileContents]
 * @returns {Outcome | undefined}
 */
export function outcomeAt(sessionId, seq, fileContents) {
  const outcome = logged.get(`${sessionId}:${seq}`)
  if (!outcome?.wrote || fileContents) return outcome
  return { ...outcome, wrote: outcome.wrote.map((file) => ({ ...file, before: undefined })) }
}

/**
 * The fields of cordis.CommandEnd.
 * @param {any} value a persistent shell gives only text
 */
function commandOf(value) {
  if (value?.jobId) return { jobId: value.jobId }
  if (value?.exitCode === undefined) return undefined
  return { exitCode: value.exitCode, signal: value.signal, timedOut: value.timedOut }
}

/**
 * @param {Written} file
 * @param {unknown} text
 */
function keepText(file, text) {
  if (typeof text !== 'string' || text.length > FILE_CHARS) return
  file.before = text
  texts.add(file)
  textChars += text.length + 64
  for (const oldest of texts) {
    if (textChars <= TEXT_CHARS) break
    textChars -= (oldest.before?.length ?? 0) + 64
    oldest.before = undefined
    texts.delete(oldest)
  }
}
