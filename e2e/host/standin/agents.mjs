// The stand-in's sessions and their agent loop, which asks the scripted model.
import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { readFileSync, writeFileSync } from 'node:fs'
import { resolve } from 'node:path'
import { createInterface } from 'node:readline'
import { Readable } from 'node:stream'

export const failure = (code, message = code) => Object.assign(new Error(message), { code })
const textBlocks = (text) => [{ type: 'text', text }]

export class World {
  stored = new Map()
  agents = new Map()
  defaultModel = { provider: 'deepseek-official', model: 'deepseek-v4-flash' }
  leases = 0

  constructor(root, newest) {
    this.root = root
    this.newest = newest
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
    this.agents.delete(id)
    this.root.emit('session/disposed', this.stored.get(id))
  }
}

class Agent {
  status = 'idle'
  lists = { 'next-turn': [], 'next-step': [] }
  inbox = { nextTurn: this.lists['next-turn'], nextStep: this.lists['next-step'] }
  chat = []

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

  send(content, rpcId, steer) {
    const target = steer && this.status === 'running' ? 'next-step' : 'next-turn'
    this.splice(target, this.lists[target].length, 0, [{ id: randomUUID(), content, source: { kind: 'user', rpcId } }])
    if (this.status === 'idle') this.driving = this.drive()
  }

  cancel(cause) {
    this.abort?.abort(cause)
  }

  async drive() {
    const setStatus = (status) => this.world.root.emit('agent/status', { agent: this, status: (this.status = status) })
    setStatus('running')
    for (let reason = { kind: 'completed' }; reason.kind === 'completed' && this.lists['next-turn'].length; ) {
      const turn = this.session.log.filter(({ type }) => type === 'turn/start').length + 1
      const { signal } = (this.abort = new AbortController())
      this.append('turn/start', { turn })
      const [prompt] = this.splice('next-turn', 0, 1, [])
      this.append('user/message', prompt)
      this.chat.push({ role: 'user', content: prompt.content.map(({ text }) => text).join('') })
      try {
        while (await this.step(turn, signal)) signal.throwIfAborted()
      } catch ({ message, code }) {
        reason = signal.aborted ? { kind: 'aborted', reason: { kind: signal.reason.kind } } : { kind: 'error', error: { message, code } }
      }
      this.append('turn/end', { turn, reason })
    }
    setStatus('idle')
  }

  /** Returns whether the model called a tool. */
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
    if (call) await this.useTool(turn, call.id, call.function, signal)
    return Boolean(call)
  }

  async useTool(turn, callId, { name, arguments: args }, signal) {
    this.append('tool/call', { turn, callId, name, arguments: args })
    const { text, meta, error } = await tools[name](this, JSON.parse(args), callId, signal).catch(({ message, code }) => ({ text: message, error: { code } }))
    const outcome = { toolCallId: callId, content: textBlocks(text), isError: Boolean(error) }
    const message = this.world.newest ? { role: 'tool', ...outcome } : { source: { callId }, content: [{ type: 'tool-result', ...outcome }] }
    this.append('tool/result', { turn, message, meta, error })
    this.chat.push({ role: 'tool', content: text })
  }
}

const tools = {
  async bash(agent, { command, justification: reason }, callId, signal) {
    if (reason) {
      const id = randomUUID()
      agent.append('approval/asked', { id, toolName: 'bash', callId, reason })
      const request = { agent, toolName: 'bash', callId, reason, signal }
      const outcome = await agent.world.root.waterfall('approval/request', request, async () => 'unavailable').catch(() => 'unavailable')
      agent.append('approval/decided', { id, outcome })
      if (outcome !== 'allowed-once') throw failure('DENIED', outcome)
    }
    return new Promise((done) => execFile('sh', ['-c', command], { cwd: agent.session.header.cwd }, (_, text) => done({ text })))
  },
  async ask_user_question(agent, { questions }, _, signal) {
    const answer = await agent.world.root.waterfall('user-questions/request', { agent, questions, signal }, () => Promise.reject(failure('NO_PROVIDER')))
    return { text: JSON.stringify(answer) }
  },
  async write(agent, { file_path: path, content }) {
    writeFileSync(resolve(agent.session.header.cwd, path), content)
    return { text: 'written' }
  },
  async edit(agent, { file_path: path, old_string: from, new_string: to }) {
    const oldText = readFileSync(resolve(agent.session.header.cwd, path), 'utf8').trimEnd()
    const newText = oldText.replace(from, to)
    await tools.write(agent, { file_path: path, content: `${newText}\n` })
    return { text: 'edited', meta: { diffs: [{ path, oldText, newText }] } }
  },
  async subagent(agent, { prompt, run_in_background: background }) {
    const child = agent.world.create({ cwd: agent.session.header.cwd, parentSession: agent.id, origin: 'subagent' })
    child.send(textBlocks(prompt))
    if (!background) await child.driving
    return { text: background ? 'started' : child.chat.at(-1).content }
  },
}
