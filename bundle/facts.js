// What the sidecar is told about the Harness that it serves.
import { randomBytes, randomUUID } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { homedir } from 'node:os'
import { basename, join, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { originOf } from './page.js'

/** @typedef {import('./harness.js').Context} Context */

export const BUNDLE_DIR = resolve(fileURLToPath(import.meta.url), '..', '..')

/**
 * The fields of cordis.Activation.
 * @param {Context} ctx
 * @param {unknown} config
 */
export function activationFacts(ctx, config) {
  const profile = ctx.get('profileContext')
  const webServer = ctx.get('webServer')
  return {
    id: randomUUID(),
    secret: randomBytes(32).toString('base64url'),
    // A key whose !!js variable is unset must not vanish: a missing token would pass for a choice.
    config: JSON.parse(JSON.stringify(config, (_, value) => value ?? null)),
    home: profile?.home ?? ctx.get('dshHomePath')?.() ?? resolve(process.env.DSH_HOME || join(homedir(), '.dsh')),
    profile: profile?.name ?? (ctx.baseUrl ? basename(fileURLToPath(ctx.baseUrl)) : 'default'),
    bundleDir: BUNDLE_DIR,
    bindHost: webServer.host,
    port: webServer.port,
    origin: originOf(webServer),
    harnessPid: process.pid,
    startedAt: Date.now(),
    env: variablesMatching(/^DSH_(RELAY_.*|WEB_URL|PROFILE)$/),
  }
}

/** @param {RegExp} names */
export function variablesMatching(names) {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => names.test(name)))
}

/**
 * @param {Context} ctx
 * @returns {string | undefined}
 */
export function harnessVersion(ctx) {
  try {
    const manifest = ctx.get('profileContext')?.installAnchor ?? createRequire(ctx.baseUrl).resolve('@deepseek-ai/dsh/package.json')
    return JSON.parse(readFileSync(manifest, 'utf8')).version
  } catch {
    return undefined
  }
}
