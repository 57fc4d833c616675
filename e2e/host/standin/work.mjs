// The stand-in's shell, jobs and goals, in their 0.2.3 shapes. Its shell has no sandbox.
import { spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { setTimeout as delay } from 'node:timers/promises'
import { failure, textBlocks } from './tools.mjs'

export function shellOf() {
  return {
    sandboxMode: 'workspace-write',
    resolve: ({ onExpiry = 'kill', ...request }) => ({ ...request, onExpiry }),
    async execute(spec) {
      if (spec.onExpiry !== 'none') throw failure('CAPPED', 'the command would be cut off after ten minutes')
      return startProcess(spec)
    },
  }
}

function startProcess({ command, workdir, signal }) {
  const child = spawn('bash', ['-c', command], { cwd: workdir, stdio: ['ignore', 'pipe', 'ignore'] })
  signal.addEventListener('abort', () => child.kill())
  let delta = ''
  child.stdout.on('data', (text) => (delta += text))
  const running = { readOutput: () => ({ delta }) }
  running.done = new Promise((resolve) => {
    child.on('close', (exitCode, killedBy) => resolve(Object.assign(running, { exitCode, signal: killedBy }) && undefined))
  })
  return running
}

export class Jobs {
  records = new Map()
  listeners = new Set()
  events = { subscribe: (_, listener) => this.listeners.add(listener) && (() => this.listeners.delete(listener)) }

  constructor(world) {
    this.world = world
  }

  emit(type, { view }) {
    for (const listener of this.listeners) listener({ type, job: { ...view } })
  }

  start(agent, label) {
    const view = { id: `bash-${randomUUID()}`, kind: 'bash', label, owner: agent.id, status: 'running', startedAt: Date.now() }
    const record = { view, waiters: 0, stop: new AbortController() }
    const running = startProcess({ command: label, workdir: agent.session.header.cwd, signal: record.stop.signal })
    record.settled = running.done.then(() => {
      const killed = record.stop.signal.aborted
      Object.assign(view, { status: killed ? 'killed' : 'completed', exitCode: killed ? undefined : running.exitCode, finishedAt: Date.now(), output: running.readOutput().delta })
      this.emit('settled', record)
      // A kill does not keep the agent from being told. Only a waiter does.
      if (record.waiters === 0) agent.send(textBlocks(`background job ${view.id} finished`), { kind: 'tool-jobs' }, true)
    })
    this.records.set(view.id, record)
    this.emit('registered', record)
    return view.id
  }

  owned(id, caller) {
    const record = this.records.get(id)
    if (record.view.owner !== caller) throw failure('JOB_FOREIGN_SESSION')
    return record
  }

  list(caller) {
    return [...this.records.values()].map(({ view }) => ({ ...view })).filter(({ owner }) => owner === caller)
  }

  kill(id, caller) {
    this.owned(id, caller).stop.abort()
  }

  async wait(id, ms, caller) {
    const record = this.owned(id, caller)
    record.waiters++
    await Promise.race([record.settled, delay(ms, undefined, { ref: false })])
    record.waiters--
    return { ...record.view }
  }

  remove(id) {
    this.emit('removed', this.records.get(id))
    this.records.delete(id)
  }

  async dropOwnedBy(owner) {
    for (const { id } of this.list(owner)) {
      this.kill(id, owner)
      await this.wait(id, 60_000, owner)
      this.remove(id)
    }
  }
}

export class Goals {
  goals = new Map()

  constructor(world) {
    this.world = world
    world.root.on('agent/status', ({ agent, status }) => {
      if (status === 'idle') setTimeout(() => this.nextRound(agent), 20)
    })
  }

  get(agent) {
    return this.goals.get(agent.id)
  }

  create(agent, objective, maxGoalRounds) {
    this.goals.set(agent.id, { id: randomUUID(), revision: 1, objective, maxGoalRounds, roundsStarted: 0 })
    return this.change(agent, { phase: 'active', activation: 'armed' })
  }

  change(agent, fields) {
    const goal = Object.assign(this.get(agent), fields, { updatedAt: Date.now() })
    this.world.root.emit('goal/changed', { agent })
    return goal
  }

  disarm(agent) {
    if (this.get(agent)) this.get(agent).activation = 'disarmed'
  }

  nextRound(agent) {
    const goal = this.get(agent)
    if (goal?.activation !== 'armed' || agent.status !== 'idle') return
    if (goal.roundsStarted === goal.maxGoalRounds) {
      this.change(agent, { phase: 'blocked', activation: 'disarmed', blockedReason: { message: `Goal reached its limit of ${goal.maxGoalRounds} rounds.` } })
    } else {
      goal.roundsStarted++
      agent.send(textBlocks('<goal_round>'), { kind: 'goal' })
    }
  }
}
