// Cuts events down to what the sidecar uses. They keep the Harness's shape, which
// cordis/event_json.go decodes.
import { outcomeAt } from './outcomes.js'

/** How much is kept of each end of a long tool result; a command's exit code is in its last line. */
const RESULT_END_CHARS = 2000
/** The file tools, and those of their arguments that hold a file's text. */
const FILE_TOOLS = new Set(['write', 'edit', 'str_replace_editor', 'apply_patch'])
const FILE_TEXT = new Set(['content', 'old_string', 'new_string', 'file_text', 'old_str', 'new_str'])

/**
 * @typedef {{fileContents?: boolean, wholeResults?: boolean}} Keep
 * @typedef {(data: any, keep: Keep) => object} Trimmer
 */

/** @type {Trimmer} */
const whole = (data) => data

/** @type {Trimmer} */
const call = ({ turn, callId, subCallId, name, arguments: args }, { fileContents }) => ({
  turn, callId, subCallId, name,
  arguments: FILE_TOOLS.has(name) && !fileContents ? withoutFileText(args) : args,
})

/** @type {Trimmer} */
const result = (data, { fileContents, wholeResults }) => ({
  ...outcome(data, wholeResults),
  turn: data.turn,
  subCallId: data.subCallId,
  message: data.message && { ...outcome(data.message, wholeResults), source: data.message.source },
  error: data.error && { code: data.error.code },
  meta: fileContents ? { diffs: data.meta?.diffs } : undefined,
})

/** @type {Map<string, Trimmer>} */
const TRIMMERS = new Map(Object.entries(/** @type {Record<string, Trimmer>} */ ({
  'agent/inbox/spliced': (data) => ({
    ...data,
    inserted: data.inserted?.map((/** @type {any} */ { id, source }) => ({ id, source: { rpcId: source?.rpcId } })),
  }),
  'user/message': ({ source = {}, content }) => ({
    source: { kind: source.kind, callId: source.callId },
    content: source.kind === 'user' || source.kind === 'user-question-reply' ? blocksOf(content, 'text') : undefined,
  }),
  'assistant/message': ({ turn, usage, interrupted, message: { source = {}, content } }) => {
    const texts = blocksOf(content, 'text')
    const shown = texts.some(({ text }) => /\S/.test(text)) ? texts : [...texts, ...blocksOf(content, 'reasoning')]
    return { turn, usage, interrupted, message: { source: { kind: source.kind, provider: source.provider, model: source.model }, content: shown } }
  },
  'tool/call': call,
  'tool/code-dispatch-start': call,
  'tool/ptc-dispatch-start': call,
  'tool/result': result,
  'tool/code-dispatch': result,
  'tool/ptc-dispatch': result,
  'turn/start': whole,
  'turn/end': whole,
  'approval/asked': whole,
  'approval/decided': whole,
  'llm/retry': whole,
  'permission/preset': whole,
  'agent-preset/selected': whole,
  'workspace-root/change': whole,
  'session/title': ({ title }) => ({ title }),
  'session/end-seed': () => ({}),
})))

/**
 * @param {string} sessionId
 * @param {any} event
 * @param {Keep} [keep]
 * @returns {object | undefined} undefined for an event that is not carried
 */
export function trimEvent(sessionId, event, keep = {}) {
  const trim = TRIMMERS.get(event.type)
  // Compaction logs rewritten copies of earlier messages and results, which are no news.
  if (!trim || event.surfaceOp?.op === 'replace') return undefined
  const { type, seq, time, data } = event
  try {
    const trimmed = trim(data, keep)
    return { type, seq, time, data: trim === result ? { ...trimmed, did: outcomeAt(sessionId, seq, keep.fileContents) } : trimmed }
  } catch {
    // One event of an unforeseen shape must not make its whole log unreadable.
    return { type, seq, time }
  }
}

/**
 * The fields of cordis.Header.
 * @param {{header: any, inheritedEventCount?: number}} session newer ones keep the seed's length beside the header
 */
export function headerOf({ header, inheritedEventCount }) {
  const { id, createdAt, cwd, agentPreset, parentSession, origin, seedLength = inheritedEventCount } = header
  return { id, createdAt, cwd, agentPreset, parentId: parentSession, subagent: origin === 'subagent', seedLength }
}

/**
 * @param {any[] | undefined} content
 * @param {string} type
 */
function blocksOf(content = [], type) {
  return content.filter((block) => block.type === type).map(({ text }) => ({ type, text }))
}

/**
 * @param {any} holder whichever object holds a tool's outcome, or a block that does
 * @param {boolean} [uncut]
 * @returns {object}
 */
function outcome({ type, toolCallId, isError, content }, uncut) {
  if (content?.[0]?.type === 'tool-result') return { content: [outcome(content[0], uncut)] }
  const text = blocksOf(content, 'text').map((block) => block.text).join('')
  return { type, toolCallId, isError, content: content && [{ type: 'text', text: uncut ? text : shortened(text) }] }
}

/** @param {string} text */
function shortened(text) {
  // A question's answers are parsed, so must stay whole.
  if (text.length <= 2 * RESULT_END_CHARS + 100 || text.startsWith('{"answers":')) return text
  const start = text.slice(0, RESULT_END_CHARS).replace(/\p{Surrogate}$/u, '')
  const end = text.slice(-RESULT_END_CHARS).replace(/^\p{Surrogate}/u, '')
  return `${start}\n[…]\n${end}`
}

/** @param {unknown} args an object, or the JSON that a model wrote */
function withoutFileText(args) {
  try {
    const entries = Object.entries(typeof args === 'string' ? JSON.parse(args) : args)
    return Object.fromEntries(entries.filter(([name]) => !FILE_TEXT.has(name)).map(([name, value]) => [name, name === 'input' ? patchHeadings(value) : value]))
  } catch {
    return undefined
  }
}

/**
 * The lines of apply_patch's input that name files.
 * @param {string} patch
 */
function patchHeadings(patch) {
  return patch.split('\n').filter((line) => line.startsWith('*** ')).join('\n')
}
