// Background jobs. The Harness forgets a subagent's when it settles, so we keep a record of each.
import { guarded } from './report.js'

/** How many jobs are remembered. Past it, the oldest that has ended goes. */
const REMEMBERED = 5000
const LABEL_CHARS = 2000
/** The longest that a timer can wait. */
const LONGEST_WAIT_MS = 2 ** 31 - 1

/**
 * @typedef {object} Job the fields of cordis.Job
 * @property {string} id
 * @property {string} sessionId
 * @property {string} label
 * @property {number} startedAt
 * @property {number} [endedAt]
 * @property {number} [exitCode]
 * @property {boolean} [killed]
 * @property {boolean} [detached]
 */

/**
 * How one line's jobs are reached.
 * @typedef {object} JobControls
 * @property {(listener: (owner: any) => void) => () => void} onChange
 * @property {(owner: any) => any[]} list
 * @property {(id: string, owner: any, reason: string) => unknown} kill
 * @property {(id: string, ms: number, owner: any) => Promise<any>} wait
 */

/**
 * Each job, with the sessions whose work it is. This lasts as long as the Harness's process.
 * @type {Map<string, {job: Job, lineage: string[]}>}
 */
const records = new Map()

export class Jobs {
  /** @type {JobControls | undefined} */
  #controls
  /** @type {(() => void) | undefined} */
  #stopListening
  #harness

  /** @param {import('./harness.js').Harness} harness */
  constructor(harness) {
    this.#harness = harness
  }

  /** Whether the Harness has jobs of a kind that we cannot follow. */
  get unseen() {
    return !this.#controls && Boolean(this.#harness.ctx.get('jobs'))
  }

  /** Follows the jobs service that is mounted now. */
  mount() {
    const { ctx } = this.#harness
    this.unmount()
    this.#controls = controlsOf(ctx.root.get('jobs'))
    this.#stopListening = this.#controls?.onChange(guarded((owner) => owner && this.#refresh(owner)))
    for (const agent of ctx.get('agents')?.list() ?? []) this.#refresh(agent)
  }

  unmount() {
    this.#stopListening?.()
  }

  /**
   * The jobs of a session and its subagents, oldest first.
   * @param {string} sessionId
   */
  of(sessionId) {
    return [...records.values()].filter(({ lineage }) => lineage.includes(sessionId)).map(({ job }) => job)
  }

  /** @param {Job} job */
  kill({ id, sessionId, endedAt }) {
    const owner = this.#harness.liveAgent(sessionId)
    // The Harness tells no agent of a job that was killed.
    if (owner && !endedAt) this.#controls?.kill(id, owner, 'stopped by the caller')
  }

  /** @param {Job} job */
  detach(job) {
    const owner = this.#harness.liveAgent(job.sessionId)
    if (!owner || job.endedAt || job.detached) return
    job.detached = true
    this.#harness.feed.workChanged(job.sessionId)
    // Nor does it tell of one whose end somebody is waiting for.
    guarded(async () => {
      for (let status = 'running'; isLive(status); ) status = (await this.#controls?.wait(job.id, LONGEST_WAIT_MS, owner))?.status
    })()
  }

  /** @param {any} owner */
  #refresh(owner) {
    const listed = new Map(this.#controls?.list(owner).filter(({ ownerSession }) => ownerSession).map((job) => [job.id, job]))
    for (const { id, label, startedAt } of listed.values()) {
      if (records.get(id)?.job.startedAt === startedAt) continue
      const job = { id, sessionId: owner.id, label: label.slice(0, LABEL_CHARS).toWellFormed(), startedAt }
      records.set(id, { job, lineage: this.#harness.subagents.lineage(owner.id) })
    }
    for (const [id, { job }] of records) {
      if (job.endedAt && records.size > REMEMBERED) records.delete(id)
      else if (!job.endedAt && job.sessionId === owner.id) Object.assign(job, endingOf(listed.get(id)))
    }
    this.#harness.feed.workChanged(owner.id)
  }
}

/**
 * @param {any} service
 * @returns {JobControls | undefined}
 */
function controlsOf(service) {
  if (typeof service?.onJobsChanged !== 'function') return undefined
  return {
    onChange: (listener) => service.onJobsChanged(listener),
    list: (owner) => service.list(owner),
    kill: (id, owner, reason) => service.kill(id, owner, reason),
    wait: (id, ms, owner) => service.wait(id, ms, owner),
  }
}

/** @param {string} status */
const isLive = (status) => status === 'running' || status === 'stopping'

/** @param {any} listed the Harness's view of a job, which it lacks once it has dropped the job */
function endingOf({ status, detail = '', finishedAt = Date.now() } = { status: 'killed' }) {
  if (isLive(status)) return {}
  const code = status === 'completed' ? /^exit code: (-?\d+)/.exec(detail)?.[1] : undefined
  return { endedAt: finishedAt, exitCode: code && Number(code), killed: status === 'killed' }
}
