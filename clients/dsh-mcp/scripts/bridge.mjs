// A client runs a plugin from a copy in its own cache, so the bridge is looked up in the installed bundle.

import { existsSync, readdirSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'

const home = (process.env.DSH_HOME?.trim() || '~/.dsh').replace(/^~(?=$|[\\/])/, () => homedir())
const profiles = join(home, 'profiles')
const launcher = ['web', ...(existsSync(profiles) ? readdirSync(profiles) : [])]
  .map((profile) => join(profiles, profile, 'node_modules/@local/dsh-mcp-server/bin/dsh-mcp-stdio.mjs'))
  .find((path) => existsSync(path))

if (launcher) {
  await import(pathToFileURL(launcher).href)
} else {
  console.error(`dsh-mcp: no profile in ${profiles} has the bundle; install it with "dsh plugin --profile web add", or set DSH_HOME`)
  process.exitCode = 1
}
