// `make build`: builds bin/dsh-mcp the way the shim does, so that the shim accepts it as current.

import { fileURLToPath } from 'node:url'
import { sidecarCommand } from '../bundle/binary.js'

try {
  const [binary] = await sidecarCommand(fileURLToPath(new URL('..', import.meta.url)), { onBuild: console.error })
  console.log(`${binary} is up to date`)
} catch (error) {
  console.error(/** @type {Error} */ (error).message)
  process.exitCode = 1
}
