// The stand-in's sessions and their agent loop, which asks the scripted model.
import { randomUUID } from 'node:crypto'
import { createInterface } from 'node:readline'
import { Readable } from 'node:stream'
import { failure, textBlocks, tools } from './tools.mjs'
import { Goals, Jobs } from './work.mjs'

export class World {
  stored = new Map()
  agents = new Map()
  defaultModel = { provider: 'deepseek-official', model: 'deepseek-v4-flash' }
  leases = 0

  constructor(root, newest) {
    this.root = root
    this.newest = newest
    this.jobs = new Jobs(this)
    this.goals = new Goals(this)
  }

  create(meta, seed = []) {
    const header = { id: `session-${randomUUID()}`, createdAt: Date.now(), agentPreset: 'standard', ...meta }
    const session = { id: header.id, header, log: [...seed], get seq() { return this.log.length } }
    if (seed.length) Object.assign(...(this.newest ? [session, { inheritedEventCount: seed.length }] : [header, { seedLength: seed.length }]))
    this.stored.set(session.id, session)
    const agent = this.wake(session.id)
    if (!seed.length) agent.append('permission/preset', { preset: 'workspace-write' })
    return agent
  }

  wake(id) {
    const session = this.stored.get(id)
    if (session && !this.agents.has(id)) {
      if (session.log.length) session.log.push({ type: 'session/end-seed', seq: session.log.length, time: Date.now(), data: {} })
      this.agents.set(id, new Agent(this, session))
      this.root.emit('session/created', session)
      this.root.emit('agent/created', { agent: this.agents.get(id) })
    }
    return this.agents.get(id)
  }

  evict(id) {
    this.root.emit('agent/disposed', { agent: this.agents.get(id) })
    this.agents.delete(id)
    this.root.emit('session/disposed', this.stored.get(id))
  }
}

class Agent {
  status = 'idle'
  lists = { 'next-turn': [], 'next-step': [] }
  inbox = { nextTurn: this.lists['next-turn'], nextStep: this.lists['next-step'], remove: (id) => this.remove(id) }
  chat = []
  guards = new Set()
  ownTools = new Map()
  registry = {
    guard: (guard) => this.guards.add(guard) && (() => this.guards.delete(guard)),
    register: (tool) => this.ownTools.set(tool.name, tool) && (() => this.ownTools.delete(tool.name)),
  }
  ctx = { get: () => this.registry }

  constructor(world, session) {
    Object.assign(this, { world, session, id: session.id })
    if (world.newest) this.model = { select: (selection) => void (this.selection = selection) }
  }

  append(type, data) {
    const event = { type, seq: this.session.log.length, time: Date.now(), data }
    this.session.log.push(event)
    this.world.root.emit('session/event', this.session, event)
  }

  splice(target, start, removedCount, inserted, outcome) {
    this.append('agent/inbox/spliced', { target, start, removedCount, inserted, outcome })
    return this.lists[target].splice(start, removedCount, ...inserted)
  }

  remove(messageId) {
    for (const [target, list] of Object.entries(this.lists)) {
      const index = list.findIndex(({ id }) => id === messageId)
      if (index >= 0) return this.splice(target, index, 1, [], 'canceled')
    }
  }

  send(content, source, steer) {
    const target = steer && this.status === 'running' && !this.abort.signal.aborted ? 'next-step' : 'next-turn'
    const message = { id: randomUUID(), content, source }
    this.splice(target, this.lists[target].length, 0, [message])
    this.world.root.emit('agent/inbox/inserted', { agent: this, message })
    if (this.status === 'idle') this.driving = this.drive()
    else this.wokenAfterAbort ||= this.abort.signal.aborted
  }

  cancel(cause, { keepInbox } = {}) {
    if (!keepInbox) for (const { id } of Object.values(this.lists).flat()) this.remove(id)
    this.abort?.abort(cause)
  }

  claim(target, count) {
    for (const message of count ? this.splice(target, 0, count, []) : []) {
      this.append('user/message', message)
      this.chat.push({ role: 'user', content: message.content.map(({ text }) => text).join('') })
    }
  }

  async drive() {
    const setStatus = (status) => this.world.root.emit('agent/status', { agent: this, status: (this.status = status) })
    const { nextStep, nextTurn } = this.inbox
    const { signal } = (this.abort = new AbortController())
    this.wokenAfterAbort = false
    setStatus('running')
    for (let reason = { kind: 'completed' }; reason.kind === 'completed' && nextTurn.length && !signal.aborted; ) {
      const turn = this.session.log.filter(({ type }) => type === 'turn/start').length + 1
      this.append('turn/start', { turn })
      this.claim('next-turn', 1)
      try {
        do {
          signal.throwIfAborted()
          this.claim('next-step', nextStep.length)
        } while ((await this.step(turn, signal)) || nextStep.length)
      } catch ({ message, code }) {
        reason = signal.aborted ? { kind: 'aborted', reason: { kind: signal.reason.kind } } : { kind: 'error', error: { message, code } }
      }
      this.append('turn/end', { turn, reason })
    }
    await Promise.resolve()
    setStatus('idle')
    if (this.wokenAfterAbort && nextTurn.length) await this.drive()
  }

  /** Returns whether the model is to be asked again. */
  async step(turn, signal) {
    const { provider, model } = this.selection ?? this.world.defaultModel
    const response = await fetch(`${process.env.DEEPSEEK_BASE_URL}/chat/completions`, {
      method: 'POST',
      headers: { 'x-deepseek-harness-session-id': this.id },
      body: JSON.stringify({ model, messages: this.chat, tools: [{ function: { name: 'bash' } }] }),
      signal,
    })
    if (!response.ok) throw failure('INVALID_REQUEST', (await response.json()).error.message)
    let text = '', call, usage
    for await (const line of createInterface({ input: Readable.fromWeb(response.body).on('error', () => {}) })) {
      if (!line.startsWith('data: {')) continue
      const chunk = JSON.parse(line.slice(6))
      text += chunk.choices[0].delta.content ?? ''
      call ??= chunk.choices[0].delta.tool_calls?.[0]
      usage = chunk.usage
      if (this.world.newest) this.world.root.emit('agent/assistant-stream', { agent: this, frame: { type: 'chunk' } })
      else this.append('assistant/chunk', { turn })
    }
    this.append('assistant/message', {
      turn,
      message: { content: textBlocks(text), source: { kind: 'model', provider, model } },
      usage: { inputTokens: usage.prompt_tokens - usage.prompt_cache_hit_tokens, outputTokens: usage.completion_tokens, cacheReadTokens: usage.prompt_cache_hit_tokens },
    })
    this.chat.push({ role: 'assistant', content: text, tool_calls: call && [call] })
    return Boolean(call) && !(await this.useTool(turn, call.id, call.function, signal))
  }

  async useTool(turn, callId, { name, arguments: args }, signal) {
    let concluded = false
    this.append('tool/call', { turn, callId, name, arguments: args })
    const exec = { agent: this, name, callId, arguments: JSON.parse(args), signal, concludeTurn: () => (concluded = true) }
    const { text, value, meta, error } = await this.execute(exec).catch(({ message, code }) => ({ text: message, error: { code } }))
    this.world.root.emit('tools/result', exec, { value })
    const outcome = { toolCallId: callId, content: textBlocks(text), isError: Boolean(error) }
    const message = this.world.newest ? { role: 'tool', ...outcome } : { source: { callId }, content: [{ type: 'tool-result', ...outcome }] }
    this.append('tool/result', { turn, message, meta, error })
    this.chat.push({ role: 'tool', content: text })
    return concluded
  }

  async execute(exec) {
    const denial = [...this.guards].map((guard) => guard(exec)).find(Boolean)
    if (denial) throw failure('DENIED', denial)
    const own = this.ownTools.get(exec.name)
    return own ? { text: await own.execute(exec.arguments, exec) } : tools[exec.name](exec.arguments, exec)
  }
}
