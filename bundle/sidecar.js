// One sidecar process, from its launch through go-plugin's handshake to its end.
import { spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Channel } from './channel.js'
import { BUNDLE_DIR, variablesMatching } from './facts.js'
import { guarded, warn } from './report.js'

/** What Go, git and a browser opener need. Everything else, API keys above all, stays behind. */
const INHERITED = new RegExp(
  '^(PATH|HOME|USER|LOGNAME|TMPDIR|TZ|LANG|LANGUAGE|LC_[A-Z]+|XDG_[A-Z_]+|GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM)|GIT_EXEC_PATH' +
    '|DEVELOPER_DIR|DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS|BROWSER|WSL_[A-Z_]+|GORACE|GOCOVERDIR' +
    '|SYSTEMROOT|SYSTEMDRIVE|WINDIR|COMSPEC|PATHEXT|TEMP|TMP|USERPROFILE|HOMEDRIVE|HOMEPATH|APPDATA|LOCALAPPDATA|PROGRAMDATA)$',
  'i',
)

// Silence is counted in beats, not read off a clock: a busy Harness or a sleeping laptop misses
// beats, and so cannot make a healthy sidecar look dead.
const BEAT_MS = 1000
const BEATS_TO_START = 20
const BEATS_TO_ANSWER = 4

/** A socket's path may have 103 bytes on macOS, of which our own names take up to 33. */
const LONGEST_TMPDIR = 70
/** The most of a line of output that is kept, and the most output passed on in one beat. */
const LINE_CHARS = 2000
const CHARS_PER_BEAT = 256 * 1024

export class Sidecar {
  /** @type {Promise<Channel | undefined>} undefined if the process ends first */
  connected
  /** @type {Promise<string>} why the process ended, as a sentence */
  ended
  /** @type {Channel | undefined} */
  #channel
  #child
  #killedBecause = ''
  #lastWords = ''
  #printed = 0
  #silentBeats = 0

  /** @param {string[]} argv */
  constructor([program = '', ...args]) {
    const { handshake } = JSON.parse(readFileSync(join(BUNDLE_DIR, 'dsh.bundle'), 'utf8'))
    const secret = randomBytes(32).toString('base64url')
    const fits = process.platform === 'win32' || Buffer.byteLength(tmpdir()) <= LONGEST_TMPDIR
    const socketDir = mkdtempSync(join(fits ? tmpdir() : '/tmp', 'dsh-mcp-'))
    const removeSocket = guarded(() => rmSync(socketDir, { recursive: true, force: true }))
    const env = {
      ...variablesMatching(INHERITED),
      [handshake.cookieKey]: handshake.cookieValue,
      PLUGIN_PROTOCOL_VERSIONS: String(handshake.protocolVersion),
      PLUGIN_UNIX_SOCKET_DIR: socketDir,
      DSH_MCP_CHANNEL_SECRET: secret,
    }
    try {
      // Nothing is written to stdin: its end tells the sidecar that the Harness has died.
      this.#child = spawn(program, args, { env, windowsHide: true })
    } catch (error) {
      removeSocket()
      throw error
    }
    const child = this.#child
    const heartbeat = setInterval(guarded(() => this.#beat()), BEAT_MS).unref()

    this.ended = new Promise((resolve) => {
      child.on('error', (error) => resolve(`The sidecar could not be run: ${error.message}. Build it again with \`make build\`.`))
      child.on('exit', (code, signal) => {
        const finish = () => resolve(this.#causeOf(code, signal))
        // Its last words are still in the pipe, which a grandchild could hold open for ever.
        child.on('close', finish)
        setTimeout(finish, 200)
      })
    })
    this.connected = new Promise((resolve) => {
      this.ended.then(guarded(() => {
        resolve(undefined)
        clearInterval(heartbeat)
        removeSocket()
        for (const pipe of child.stdio ?? []) pipe?.destroy()
      }))
      eachLine(child.stderr, (line) => this.#print(line))
      eachLine(child.stdout, (line) => {
        if (this.#channel || this.#killedBecause) return
        const address = addressIn(line, handshake.protocolVersion)
        if (!address) return this.kill(`is not this bundle's: it printed ${JSON.stringify(line.slice(0, 80))} for a handshake. Build it again with \`make build\``)
        this.#silentBeats = 0
        // Once connected nobody needs the socket's name, so no crash can leave it behind.
        this.#channel = new Channel(address, secret, removeSocket)
        resolve(this.#channel)
      })
    })
  }

  /** @param {string} because completes "The sidecar ..." */
  kill(because) {
    this.#killedBecause ||= because
    this.#child.kill('SIGKILL')
  }

  #beat() {
    this.#printed = 0
    this.#silentBeats = this.#channel?.heardFrom() ? 0 : this.#silentBeats + 1
    if (this.#channel && this.#silentBeats >= BEATS_TO_ANSWER) this.kill('stopped answering and was killed')
    else if (this.#silentBeats >= BEATS_TO_START) this.kill('printed no handshake and was killed')
  }

  /** @param {string} line */
  #print(line) {
    this.#lastWords = line
    this.#printed += line.length + 64
    if (this.#printed <= CHARS_PER_BEAT) warn(line)
  }

  /**
   * @param {number | null} code
   * @param {string | null} signal
   */
  #causeOf(code, signal) {
    if (this.#killedBecause) return `The sidecar ${this.#killedBecause}.`
    if (signal) return `The sidecar was ended by ${signal}.`
    // With status 1 the last line is the sidecar's own reason; a crash ends in a stack trace.
    return `The sidecar exited with status ${code}${code === 1 && this.#lastWords ? `: ${this.#lastWords}` : '.'}`
  }
}

/**
 * Reads go-plugin's handshake line, `1|VERSION|NETWORK|ADDRESS|grpc|`.
 * @param {string} line
 * @param {number} version
 * @returns {import('node:net').NetConnectOpts | undefined}
 */
function addressIn(line, version) {
  const [, spoken, path, port] = /^1\|(\d+)\|(?:unix\|(.+)|tcp\|127\.0\.0\.1:(\d{1,5}))\|grpc\|/.exec(line) ?? []
  if (Number(spoken) !== version) return undefined
  return path ? { path } : { host: '127.0.0.1', port: Number(port), noDelay: true }
}

/**
 * Unlike node:readline, this keeps only the start of an endless line.
 * @param {import('node:stream').Readable | undefined} pipe absent when no descriptors were left
 * @param {(line: string) => void} take
 */
function eachLine(pipe, take) {
  let partial = ''
  pipe?.setEncoding('utf8').on('error', () => {}).on('data', guarded((/** @type {string} */ text) => {
    const lines = (partial + text).split('\n').map((line) => line.slice(0, LINE_CHARS))
    partial = lines.pop() ?? ''
    for (const line of lines) if (line.trim()) take(line.trimEnd())
  }))
}
