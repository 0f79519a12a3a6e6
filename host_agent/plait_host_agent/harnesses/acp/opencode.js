// Plait's plugin for OpenCode, which tells over ACP what OpenCode itself does not. See opencode.py.

// Commands inherit the environment, so the secrets leave it.
const wanted = JSON.parse(process.env.PLAIT_OPENCODE)
delete process.env.PLAIT_OPENCODE

const MARK = "x-plait-model-request"
const send = (message) => wanted.acp && process.stdout.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n")
const tell = (name, params = {}) => send({ method: `_plait/${name}`, params })

// No event or log has the status of a request that is going to be retried.
const plainFetch = globalThis.fetch
globalThis.fetch = Object.assign(async (input, init) => {
  const headers = new Headers(init?.headers)
  if (!headers.has(MARK)) return plainFetch(input, init)
  headers.delete(MARK)
  const response = await plainFetch(input, { ...init, headers }).catch((error) => {
    if (error.name !== "AbortError") tell("fault", { words: String(error.message) })
    throw error
  })
  if (!response.ok) {
    const words = await response.clone().text()
    tell("fault", { status: response.status, words, wait: Number(response.headers.get("retry-after")) || null })
  }
  return response
}, plainFetch)

// The last rule that matches wins. So each tool is asked about first of all, and again after a rule for every tool.
// A key can be used only once, which the stars get round.
function asking(rules, first) {
  const ask = (rule) =>
    typeof rule === "object" ? Object.fromEntries(Object.entries(rule).map(([key, each]) => [key, ask(each)]))
    : rule === "allow" ? "ask" : rule
  const all = (stars, rule) => wanted.ask.map((tool) => [tool + stars, rule])
  const own = Object.entries(rules ?? {}).flatMap(([key, rule]) =>
    key === "*" ? [[key, rule], ...all("***", ask(rule))]
    : [[key, wanted.ask.some((tool) => key.startsWith(tool)) ? ask(rule) : rule]])
  return Object.fromEntries([...(first ? all("**", "ask") : []), ...own])
}

function configure(config) {
  if (wanted.model) config.model = wanted.model
  if (wanted.endpoint) {
    const [id] = wanted.model.split("/")
    config.provider = { [id]: wanted.endpoint }
    config.enabled_providers = [id]
    config.small_model = wanted.model
  }
  const [provider, ...name] = config.model?.split("/") ?? []
  if (config.provider?.[provider]) (config.provider[provider].models ??= {})[name.join("/")] ??= {}
  // Its makers' own provider needs no sign-in, and is what it falls back on.
  const named = [config.model, config.small_model, ...Object.values(config.agent ?? {}).map((agent) => agent.model)]
  if (!named.some((model) => model?.startsWith("opencode/")) && !config.enabled_providers?.includes("opencode"))
    config.disabled_providers = [...(config.disabled_providers ?? []), "opencode"]
  if (!wanted.acp) return
  config.snapshot = false // Plait takes its own.
  config.mcp = { ...config.mcp, ...wanted.servers }
  config.experimental = { ...config.experimental, continue_loop_on_deny: false }
  if (wanted.ask.length) {
    config.permission = asking(config.permission, true)
    for (const agent of Object.values(config.agent ?? {})) agent.permission = asking(agent.permission, false)
  }
  tell("configured", { model: config.model })
}

// OpenCode passes on no request of a subagent's, which then waits for ever.
async function permit({ id, sessionID, permission, metadata, patterns }) {
  const kind = { bash: "execute", edit: "edit", read: "read" }[permission]
  const paths = metadata.files?.flatMap((file) => [file.filePath, file.movePath]) ?? [metadata.filepath]
  const rawInput = { patterns, ...metadata }
  const toolCall = { toolCallId: id, title: permission, kind, rawInput, locations: paths.map((path) => ({ path })) }
  const options = [{ optionId: "once", kind: "allow_once" }, { optionId: "reject", kind: "reject_once" }]
  return (await call(id, "session/request_permission", { sessionId: sessionID, toolCall, options }))?.outcome.optionId
}

const answers = new Map()
function call(id, method, params) {
  // Not sooner: a listener from before OpenCode's own would take the first messages from it.
  if (!answers.size) process.stdin.on("data", readAnswers)
  send({ id, method, params })
  return new Promise((resolve) => answers.set(id, resolve))
}
let unread = ""
function readAnswers(data) {
  const lines = (unread + data).split("\n")
  unread = lines.pop()
  for (const line of lines) {
    const [, id] = line.match(/^\{"jsonrpc": "2.0", "id": "(\w+)"/) ?? []
    answers.get(id)?.(JSON.parse(line).result)
  }
}

export const Plait = async ({ client }) => {
  const isSubagent = async (id) => Boolean((await client.session.get({ path: { id } })).data?.parentID)
  return {
    config: async (config) => configure(config),
    "shell.env": async (_, { env }) => wanted.unset.forEach((name) => (env[name] = "")),
    "chat.headers": async ({ agent }, { headers }) => {
      if (agent === "title") return
      headers[MARK] = "1"
      // A cancel answers every open request too.
      if (wanted.metered && !(await call(`gate${answers.size}`, "_plait/gate"))?.cleared)
        throw new DOMException("Aborted", "AbortError")
    },
    "chat.message": async ({ sessionID }) => void ((await isSubagent(sessionID)) || tell("prompted")),
    event: async ({ event: { type, properties } }) => {
      if (type === "message.part.updated" && properties.part.type === "step-finish") tell("used", properties.part)
      if (type === "permission.asked" && wanted.acp && (await isSubagent(properties.sessionID))) {
        const response = (await permit(properties)) ?? "reject"
        const path = { id: properties.sessionID, permissionID: properties.id }
        await client.postSessionIdPermissionsPermissionId({ path, body: { response } })
      }
    },
  }
}
