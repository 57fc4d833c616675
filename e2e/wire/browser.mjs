// Drives headless Chromium, whose path is the first argument. Each line of input is a step, as
// JSON, and is answered with one line. The browser closes at the end of input.
import { createInterface } from 'node:readline'
import { chromium } from 'playwright-core'

const browser = await chromium.launch({
  executablePath: process.argv[2],
  args: [
    '--disable-gpu', '--disable-quic', '--no-first-run', '--disable-background-networking', '--disable-component-update',
    '--disable-sync', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
  ],
})
const page = await browser.newPage({ locale: 'en-US', reducedMotion: 'reduce' })
page.setDefaultTimeout(90_000)

/** @type {Record<string, (target: string) => Promise<unknown>>} */
const steps = {
  open: (url) => page.goto(url),
  click: (selector) => page.locator(selector).first().click(),
  read: (selector) => page.locator(selector).first().innerText(),
  count: (selector) => page.locator(selector).count(),
  awaitGone: (selector) => page.locator(selector).waitFor({ state: 'detached' }),
}

try {
  for await (const line of createInterface({ input: process.stdin })) {
    const [step, target] = JSON.parse(line)
    console.log(JSON.stringify({ value: await steps[step]?.(target) }))
  }
} catch (error) {
  console.error(error, await page.locator('body').ariaSnapshot())
  process.exitCode = 1
  process.stdin.destroy()
} finally {
  await browser.close()
}
