// Finds the dsh-mcp binary that belongs to this copy of the bundle, and builds it when there is none.
//
// A release package has a binary and no source. Where there is source, the binary carries the
// source's fingerprint as its Go build id, so a stale one is recognised without being run.

import { execFile } from 'node:child_process'
import { createHash, randomUUID } from 'node:crypto'
import { access, chmod, constants, open, readdir, readFile, rename, rm, stat } from 'node:fs/promises'
import { constants as osConstants, setPriority } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'

/**
 * @typedef {{package: string, flags: string[], linkerFlags: string[], sources: string[]}} Recipe
 * @typedef {object} Options
 * @property {AbortSignal} [signal] stops a build
 * @property {(message: string) => void} [onBuild] called before a build starts, with a sentence for the user
 */

/** Go's linker puts the build id this close to the start of the file on every platform. */
const BUILD_ID_WINDOW = 64 * 1024

/** All that Go gets of the environment, which also holds the Harness's API keys. */
const GO_ENVIRONMENT = new RegExp(
  '^(PATH|PATHEXT|HOME|USERPROFILE|SYSTEMROOT|(LOCAL)?APPDATA|XDG_(CACHE|CONFIG)_HOME|TMPDIR|TE?MP' +
    '|(HTTPS?|NO)_PROXY|SSL_CERT_(FILE|DIR)' +
    '|GO(ROOT|PATH|ENV|FLAGS|TOOLCHAIN|TMPDIR|(MOD)?CACHE|(NO)?PROXY|(NO)?SUMDB|PRIVATE|INSECURE))$',
  'i',
)

/**
 * The argv that starts the sidecar; its first element is the dsh-mcp binary.
 * @param {string} root the bundle's directory
 * @param {Options} [options]
 * @returns {Promise<string[]>} rejects with an Error that gives the cause and the way out
 */
export async function sidecarCommand(root, options = {}) {
  const { command, build: recipe } = await readJson(join(root, 'dsh.bundle'))
  const [file, ...args] = command[process.platform] ?? command.default
  const binary = join(root, file)
  if (await exists(join(root, 'go.mod'))) await matchSource(root, binary, recipe, options)
  else await checkRelease(root, binary)
  await makeExecutable(binary)
  return [binary, ...args]
}

/**
 * @param {string} root
 * @param {string} binary
 */
async function checkRelease(root, binary) {
  const { os = [process.platform], cpu = [process.arch] } = await readJson(join(root, 'package.json'))
  if (!os.includes(process.platform) || !cpu.includes(process.arch)) {
    throw new Error(`this package is for ${os} on ${cpu}, not for this machine. Instead, ${await releaseAdvice(root)}.`)
  }
  if (!(await exists(binary))) {
    throw new Error(`${binary} is missing, and this package has no source to build it from. To get it back, ${await releaseAdvice(root)}.`)
  }
}

/**
 * @param {string} root
 * @param {string} binary
 * @param {Recipe} recipe
 * @param {Options} options
 */
async function matchSource(root, binary, recipe, { signal, onBuild }) {
  const buildId = await fingerprint(root, recipe.sources)
  const present = await exists(binary)
  if (present && (await readHead(binary)).includes(buildId)) return

  const problem = `${binary} ${present ? 'is not known to come from this source' : 'is not built yet'}`
  // Each builder has its own output and renames it into place, so two at once cannot tear the binary.
  const output = `${binary}.${randomUUID()}.tmp`
  try {
    await go(root, ['version'], signal)
    onBuild?.(`${problem}; building it with Go, which can take a few minutes the first time`)
    signal?.throwIfAborted()
    const linkerFlags = [...recipe.linkerFlags, `-buildid=${buildId}`].join(' ')
    await go(root, ['build', ...recipe.flags, `-ldflags=${linkerFlags}`, '-o', output, recipe.package], signal)
    await rename(output, binary)
  } catch (cause) {
    signal?.throwIfAborted()
    throw new Error(`${problem}, and ${await explainBuildFailure(root, cause)}`, { cause })
  } finally {
    await rm(output, { force: true })
  }
}

/**
 * @param {string} root
 * @param {unknown} cause
 */
async function explainBuildFailure(root, cause) {
  const { code, syscall, stderr, message } = /** @type {NodeJS.ErrnoException & {stderr?: string}} */ (cause)
  const advice = await releaseAdvice(root)
  if (code === 'ENOENT' && syscall === 'spawn go') {
    return `Go is not on PATH. Install Go from https://go.dev/dl/ and start again, or ${advice}, which needs no Go.`
  }
  return `building it failed:\n${(stderr || message).trim().slice(-2000)}\nFix that and start again, or ${advice}.`
}

/** @param {string} root */
async function releaseAdvice(root) {
  const { version } = await readJson(join(root, 'package.json'))
  const os = process.platform === 'win32' ? 'windows' : process.platform
  const arch = process.arch === 'x64' ? 'amd64' : process.arch
  return `download the release package dsh-mcp-${version}-${os}-${arch}.tgz and install it with "dsh plugin add"`
}

/**
 * @param {string} cwd
 * @param {string[]} args
 * @param {AbortSignal} [signal]
 */
function go(cwd, args, signal) {
  const inherited = Object.entries(process.env).filter(([name]) => GO_ENVIRONMENT.test(name))
  const env = { ...Object.fromEntries(inherited), CGO_ENABLED: '0', GOWORK: 'off' }
  const running = promisify(execFile)('go', args, { cwd, env, signal, windowsHide: true })
  try {
    if (running.child.pid) setPriority(running.child.pid, osConstants.priority.PRIORITY_BELOW_NORMAL)
  } catch {
    // Go has ended already, or runs at a lower priority than that.
  }
  return running
}

/**
 * Hashes contents, since git, pnpm and cp all rewrite modification times.
 * @param {string} root
 * @param {string[]} sources
 */
async function fingerprint(root, sources) {
  const files = (await Promise.all(sources.map((source) => sourceFiles(root, source)))).flat().toSorted()
  const hash = createHash('sha256').update(`${process.platform} ${process.arch}\n`)
  for (const file of files) {
    const content = await readFile(join(root, file))
    hash.update(`${file} ${content.length}\n`).update(content)
  }
  return `dsh-mcp-source-${hash.digest('hex')}`
}

/**
 * The files at or under path that can end up in the binary.
 * @param {string} root
 * @param {string} path
 * @returns {Promise<string[]>}
 */
async function sourceFiles(root, path) {
  if (!(await stat(join(root, path))).isDirectory()) return [path]
  const names = (await readdir(join(root, path))).filter((name) => !/^\.|^testdata$|_test\.go$/.test(name))
  return (await Promise.all(names.map((name) => sourceFiles(root, `${path}/${name}`)))).flat()
}

/** @param {string} path */
async function readHead(path) {
  const file = await open(path)
  try {
    return (await file.read(Buffer.alloc(BUILD_ID_WINDOW))).buffer
  } finally {
    await file.close()
  }
}

/**
 * Packers and unzip tools drop the exec bit.
 * @param {string} binary
 */
async function makeExecutable(binary) {
  try {
    await access(binary, constants.X_OK).catch(() => chmod(binary, 0o755))
  } catch (cause) {
    throw new Error(`${binary} is not executable, and this user cannot change that. Run "chmod +x" on it as its owner.`, { cause })
  }
}

/** @param {string} path */
function exists(path) {
  return access(path).then(
    () => true,
    () => false,
  )
}

/** @param {string} path */
async function readJson(path) {
  return JSON.parse(await readFile(path, 'utf8'))
}
