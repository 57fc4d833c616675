// The Harness's own page: links that open a session, and the address that signs a browser in.

/**
 * The page of every line opens the session that it has stored under this key. We stay out of its
 * module system, where a plugin that fails to load keeps the whole page from starting.
 */
const OPEN_LINKED_SESSION = `<script>try {
  const url = new URL(location.href)
  const inHash = new URLSearchParams(url.hash.slice(1)).get('sessionId')
  const sessionId = inHash || url.searchParams.get('sessionId')
  if (sessionId) {
    localStorage.setItem('dsh.sessions.current', JSON.stringify({ sessionId }))
    url.searchParams.delete('sessionId')
    if (inHash) url.hash = ''
    history.replaceState(history.state, '', url)
  }
} catch {}</script>`

/**
 * Makes `/?sessionId=ID` and `/#sessionId=ID` open that session.
 * @param {any} webServer
 * @returns {() => void} undoes it
 */
export function serveSessionLinks(webServer) {
  return webServer.tapIndex?.((/** @type {string} */ html) => html.replace('</head>', `${OPEN_LINKED_SESSION}</head>`)) ?? (() => {})
}

/**
 * @param {any} webServer
 * @returns {string | undefined} undefined on lines whose server speaks only plain HTTP on loopback
 */
export function originOf(webServer) {
  try {
    return webServer.getOrigin?.()
  } catch {
    return undefined
  }
}

/**
 * @param {import('./harness.js').Harness} harness
 * @param {{pageUrl: string}} page
 * @returns {string} pageUrl itself if the page needs no sign-in
 */
export function signInUrl({ ctx }, { pageUrl }) {
  const connection = ctx.get('connection')
  if (typeof connection?.authenticatedUrl === 'function') return connection.authenticatedUrl(pageUrl)
  /** @type {{url: string, open?: boolean}[]} */
  const entries = []
  ctx.emit('webserver/entry-url', pageUrl, entries)
  // Other plugins add addresses of their own.
  return entries.find(({ url, open }) => open && new URL(url).origin === new URL(pageUrl).origin)?.url ?? pageUrl
}
