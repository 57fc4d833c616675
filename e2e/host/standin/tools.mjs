// The tools of the stand-in's agents.
import { randomUUID } from 'node:crypto'
import { readFileSync, rmSync, writeFileSync } from 'node:fs'
import { resolve } from 'node:path'
import { setTimeout as delay } from 'node:timers/promises'

export const failure = (code, message = code) => Object.assign(new Error(message), { code })
export const textBlocks = (text) => [{ type: 'text', text }]

async function approve({ agent, callId, signal }, reason) {
  const id = randomUUID()
  agent.append('approval/asked', { id, toolName: 'bash', callId, reason })
  const request = { agent, toolName: 'bash', callId, reason, signal }
  const outcome = await agent.world.root.waterfall('approval/request', request, async () => 'unavailable').catch(() => 'unavailable')
  agent.append('approval/decided', { id, outcome })
  if (outcome !== 'allowed-once') throw failure('DENIED', outcome)
}

/** Writes a file, or deletes it if content is null. */
async function mutate(exec, path, content) {
  const { root } = exec.agent.world
  const target = { targetKey: resolve(exec.agent.session.header.cwd, path), displayPath: path }
  await root.waterfall(content === null ? 'fs/delete-intent' : 'fs/write-intent', target, exec, () => undefined)
  if (content === null) rmSync(target.targetKey)
  else writeFileSync(target.targetKey, content)
  root.emit('fs/observed', target, { kind: content === null ? 'absent' : 'present' }, exec)
}

export const tools = {
  /** Every command is a job. One in the foreground is removed when it ends, and stays if it is too slow. */
  async bash({ command, justification, timeoutMs = 60_000, run_in_background: background }, exec) {
    if (justification) await approve(exec, justification)
    const { id: owner, world: { jobs } } = exec.agent
    const jobId = jobs.start(exec.agent, command)
    if (background) return { text: `started background job ${jobId}`, value: { kind: 'background', jobId } }
    const { status, exitCode, output } = await jobs.wait(jobId, timeoutMs, owner)
    if (status === 'running') return { text: `[still running after ${timeoutMs}ms; moved to background job ${jobId}]`, value: { kind: 'promoted', jobId } }
    jobs.remove(jobId)
    return { text: output, value: { kind: 'foreground', exitCode } }
  },
  async ask_user_question({ questions }, { agent, signal }) {
    const answer = await agent.world.root.waterfall('user-questions/request', { agent, questions, signal }, () => Promise.reject(failure('NO_PROVIDER')))
    return { text: JSON.stringify(answer) }
  },
  async write({ file_path: path, content }, exec) {
    await mutate(exec, path, content)
    return { text: 'written' }
  },
  async edit({ file_path: path, old_string: from, new_string: to }, exec) {
    const oldText = readFileSync(resolve(exec.agent.session.header.cwd, path), 'utf8').trimEnd()
    const newText = oldText.replace(from, to)
    await mutate(exec, path, `${newText}\n`)
    return { text: 'edited', meta: { diffs: [{ path, oldText, newText }] } }
  },
  async apply_patch({ input }, exec) {
    for (const [, path, content = null] of input.matchAll(/^\*\*\* (?:Add|Delete) File: (.+)(?:\n\+(.*))?/gm)) await mutate(exec, path, content)
    return { text: 'applied' }
  },
  async create_goal({ objective, max_goal_rounds: rounds }, { agent }) {
    return { text: JSON.stringify({ goal: agent.world.goals.create(agent, objective, rounds) }) }
  },
  async update_goal(_, { agent }) {
    agent.world.goals.change(agent, { phase: 'complete', activation: 'disarmed' })
    return { text: 'updated' }
  },
  /** A subagent leaves once it is idle, whatever its own children do, and reports a little later. */
  async subagent({ prompt, run_in_background: background }, { agent: { id: parentSessionId, session, world } }) {
    const child = world.create({ cwd: session.header.cwd, parentSession: parentSessionId, origin: 'subagent' })
    const run = { runId: randomUUID(), id: child.id, parentSessionId }
    world.root.emit('subagent/start', run)
    child.send(textBlocks(prompt), { kind: 'user' })
    const settled = child.driving.then(async () => {
      await world.jobs.dropOwnedBy(child.id)
      world.evict(child.id)
      await delay(20)
      const source = { kind: 'subagent-settled', senderSessionId: child.id }
      if (background) world.agents.get(parentSessionId)?.send(textBlocks(`Background subagent ${child.id} finished`), source, true)
      world.root.emit('subagent/end', run)
    })
    if (!background) await settled
    return { text: background ? 'started' : child.chat.at(-1).content }
  },
}
