// Background jobs. The Harness forgets a subagent's when it settles, so we keep a record of each.
import { guarded } from './report.js'

/** How many jobs are remembered. Past it, the oldest that has ended goes. */
const REMEMBERED = 5000
const LABEL_CHARS = 2000
/** The longest that a timer can wait. */
export const LONGEST_WAIT_MS = 2 ** 31 - 1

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
 * Each job, with the sessions whose work it is. This lasts as long as the Harness's process.
 * @type {Map<string, {job: Job, lineage: string[], toldToModel?: boolean, awaited?: boolean}>}
 */
const records = new Map()

export class Jobs {
  /** @type {any} the jobs service, if we can follow it */
  #service
  /** @type {(() => void) | undefined} */
  #stopListening
  #harness

  /** @param {import('./harness.js').Harness} harness */
  constructor(harness) {
    this.#harness = harness
    harness.listen('tools/result', guarded((_, { value }) => {
      const record = records.get(value?.jobId)
      if (record) record.toldToModel = true
    }))
  }

  /** Whether the Harness has jobs of a kind that we cannot follow. */
  get unseen() {
    return !this.#service && Boolean(this.#harness.ctx.get('jobs'))
  }

  /** Follows the jobs service that is mounted now. */
  mount() {
    const { ctx } = this.#harness
    this.unmount()
    const service = ctx.root.get('jobs')
    this.#stopListening = service?.events?.subscribe
      ? service.events.subscribe({ owners: 'all' }, guarded((/** @type {any} */ event) => this.#onEvent(event)))
      : service?.onJobsChanged?.(guarded((owner) => owner && this.#refresh(owner)))
    this.#service = this.#stopListening && service
    if (this.#service) for (const agent of ctx.get('agents')?.list() ?? []) this.#refresh(agent)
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
  kill(job) {
    const caller = this.#silence(job)
    if (caller) this.#service.kill(job.id, caller, 'stopped by the caller')
  }

  /** @param {Job} job */
  detach(job) {
    if (job.detached || !this.#silence(job)) return
    job.detached = true
    this.#harness.feed.workChanged(job.sessionId)
  }

  /**
   * Waits for a job, since the Harness tells no agent of an end that somebody is waiting for.
   * @param {Job} job
   * @returns {unknown} its owner as the service names it, or undefined if the job has ended
   */
  #silence({ id, sessionId, endedAt }) {
    const owner = this.#harness.liveAgent(sessionId)
    const record = records.get(id)
    if (!owner || !record || endedAt) return undefined
    const caller = this.#callerOf(owner)
    if (!record.awaited) {
      record.awaited = true
      guarded(async () => {
        for (let status = 'running'; isLive(status); ) ({ status } = await this.#service.wait(id, LONGEST_WAIT_MS, caller))
      })()
    }
    return caller
  }

  /** @param {any} owner an agent */
  #callerOf(owner) {
    return this.#service.events ? owner.id : owner
  }

  /** @param {{type: string, job?: any}} event of the current line */
  #onEvent({ type, job }) {
    if (!job?.owner || type === 'progress') return
    // There a command in the foreground is a job too, until its call ends.
    if (type === 'removed' && !records.get(job.id)?.toldToModel) records.delete(job.id)
    else this.#note(job, job.owner)
    this.#harness.feed.workChanged(job.owner)
  }

  /** @param {any} owner an agent */
  #refresh(owner) {
    /** @type {any[]} */
    const listed = this.#service.list(this.#callerOf(owner))
    for (const view of listed) if (view.ownerSession ?? view.owner) this.#note(view, owner.id)
    // The service may have dropped some while we were not listening.
    for (const job of this.of(owner.id)) {
      if (job.sessionId === owner.id && !job.endedAt && !listed.some(({ id }) => id === job.id)) Object.assign(job, endingOf({ status: 'killed' }))
    }
    this.#harness.feed.workChanged(owner.id)
  }

  /**
   * @param {any} view the Harness's, of one job
   * @param {string} sessionId
   */
  #note(view, sessionId) {
    const { id, label, startedAt } = view
    let record = records.get(id)
    if (!record || record.job.startedAt !== startedAt) {
      record = { job: { id, sessionId, label: label.slice(0, LABEL_CHARS).toWellFormed(), startedAt }, lineage: this.#harness.subagents.lineage(sessionId) }
      records.set(id, record)
    }
    if (!isLive(view.status)) Object.assign(record.job, endingOf(view))
    for (const [oldest, { job }] of records) {
      if (records.size <= REMEMBERED) break
      if (job.endedAt) records.delete(oldest)
    }
  }
}

/** @param {string} status */
const isLive = (status) => status === 'running' || status === 'stopping'

/** @param {any} view the Harness's, of a job that has ended */
function endingOf({ status, detail = '', exitCode, finishedAt = Date.now() }) {
  const code = status === 'completed' ? exitCode ?? /^exit code: (-?\d+)/.exec(detail)?.[1] : undefined
  return { endedAt: finishedAt, exitCode: code && Number(code), killed: status === 'killed' }
}
