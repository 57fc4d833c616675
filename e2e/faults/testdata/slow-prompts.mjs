// A plugin that makes the Harness slow to take a prompt whose first line is "slow DIR": it writes
// DIR/entered, and goes on once DIR/released exists.
import { existsSync, writeFileSync } from 'node:fs'
import { setTimeout as delay } from 'node:timers/promises'

export const inject = ['apiProxy']

export function apply(ctx) {
  const { sessions } = ctx.apiProxy
  const { prompt } = sessions
  sessions.prompt = async (request, signal) => {
    const dir = /^slow (.+)/.exec(request.payload.content[0].text)?.[1]
    if (dir) {
      writeFileSync(`${dir}/entered`, '')
      while (!existsSync(`${dir}/released`)) await delay(20)
    }
    return prompt.call(sessions, request, signal)
  }
}
