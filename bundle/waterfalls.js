// Approvals and questions on the current line, where we race the page inside two waterfalls.
import { randomUUID } from 'node:crypto'
import { guarded, report } from './report.js'
import { notPending } from './requests.js'

/** @typedef {import('./requests.js').Requests} Requests */

/**
 * How one waterfall's answers are read and made.
 * @typedef {object} Waterfall
 * @property {(request: any) => import('./requests.js').OpenRequest['request']} describe
 * @property {(theirs: PromiseSettledResult<any>) => string} outcomeOf 'unavailable' if nobody answered
 * @property {(outcome: string, answer?: object) => unknown} answer what the waterfall returns or throws
 */

/** @param {import('./harness.js').Harness} harness */
export function joinWaterfalls(harness) {
  const { requests } = harness.feed
  /** @type {Map<string, any>} approvals that are logged as asked and have not reached us yet */
  const asked = new Map()
  harness.listen('session/event', guarded((session, { type, data }) => {
    if (type === 'approval/asked') asked.set(data.id, { ...data, sessionId: session.id })
    else if (type === 'approval/decided') asked.delete(data.id)
  }))

  /** @type {Record<string, Waterfall>} */
  const waterfalls = {
    'approval/request': {
      describe({ agent, toolName, callId, reason }) {
        // The request has no id of its own.
        const approvalId = [...asked.values()].find((logged) => logged.sessionId === agent.id && logged.callId === callId)?.id
        asked.delete(approvalId)
        return { key: approvalId ?? randomUUID(), approvalId, toolName, callId, reason }
      },
      outcomeOf: (theirs) => (theirs.status === 'fulfilled' && theirs.value) || 'unavailable',
      answer: (outcome) => outcome,
    },
    'user-questions/request': {
      describe: ({ questions, wait }) => ({ key: randomUUID(), questions, callId: wait?.callId }),
      outcomeOf(theirs) {
        if (theirs.status === 'fulfilled') return 'answered'
        return theirs.reason?.code === 'NO_PROVIDER' ? 'unavailable' : 'cancelled'
      },
      answer: (_, answer) =>
        answer ?? Promise.reject(Object.assign(new Error('the question was declined'), { name: 'UserQuestionError', code: 'ASK_CANCELLED' })),
    },
  }
  for (const [event, waterfall] of Object.entries(waterfalls)) {
    harness.listen(event, (request, next) => {
      let described
      try {
        if (request.agent && !request.signal?.aborted) described = waterfall.describe(request)
      } catch (error) {
        report(error)
      }
      return described ? race(requests, waterfall, described, request, next) : next()
    })
  }
}

/**
 * Offers a request to the sidecar and to the rest of the waterfall. The first answer wins.
 * @param {Requests} requests
 * @param {Waterfall} waterfall
 * @param {import('./requests.js').OpenRequest['request']} described
 * @param {any} request the Harness's
 * @param {() => unknown} next
 */
function race(requests, waterfall, described, request, next) {
  // The page keeps its card until the request's signal aborts, so it gets one that we can abort.
  const { signal } = request
  const card = new AbortController()
  Reflect.set(request, 'signal', signal ? AbortSignal.any([signal, card.signal]) : card.signal)
  const theirs = new Promise((resolve) => resolve(next()))

  return new Promise((resolve) => {
    let open = true
    /** @type {(outcome: string, result: unknown) => void} */
    const finish = (outcome, result) => {
      if (!open) return
      open = false
      signal?.removeEventListener('abort', onAbort)
      Reflect.set(request, 'signal', signal)
      resolve(result)
      requests.close(described.key, outcome)
      card.abort()
    }
    const onAbort = guarded(() => finish('cancelled', waterfall.answer('cancelled')))
    signal?.addEventListener('abort', onAbort)

    /** @type {import('./requests.js').OpenRequest} */
    const entry = {
      sessionId: request.agent.id,
      request: described,
      settle(outcome, answer) {
        if (!open) throw notPending()
        finish(outcome, waterfall.answer(outcome, answer))
      },
    }
    Promise.allSettled([theirs]).then(guarded(([settled]) => {
      const outcome = waterfall.outcomeOf(settled)
      if (outcome !== 'unavailable') finish(outcome, theirs)
      else if (open) requests.open({ ...entry, pass: () => finish(outcome, theirs) })
    }))
    guarded(() => requests.open(entry))()
  })
}
