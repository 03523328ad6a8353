// Makes calls over HTTP with an official TypeScript client that has its default settings, and prints what came of each.
const [url, era, calls] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport } =
  era === "v1"
    ? {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      }
    : await import("@modelcontextprotocol/client");
const versionNegotiation = era === "modern" ? { mode: { pin: "2026-07-28" } } : undefined;
const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {} }, versionNegotiation });
const elicit = era === "v1" ? (await import("@modelcontextprotocol/sdk/types.js")).ElicitRequestSchema : "elicitation/create";
client.setRequestHandler(elicit, () => ({ action: "accept", content: { approve: true } }));
await client.connect(new StreamableHTTPClientTransport(new URL(url)));
await client.listTools();

async function make({ code, progress, task, padding }) {
  const params = { name: "execute_code", arguments: { code, inputs: { padding: "x".repeat(padding ?? 0) } } };
  let ticks = 0;
  const options = progress ? { onprogress: () => ticks++ } : {};
  let result;
  if (task) {
    for await (const message of client.experimental.tasks.callToolStream(params)) {
      if (message.type === "taskStatus" && message.task.status === "failed") return { failed: message.task.statusMessage };
      result = message.result;
    }
  } else result = await (era === "v1" ? client.callTool(params, undefined, { ...options, task: undefined }) : client.callTool(params, options));
  return { size: result.content[1]?.data.length ?? result.content[0].text, ticks };
}

const outcomes = await Promise.all(JSON.parse(calls).map((call) => make(call).catch((error) => ({ error: error.message }))));
console.log(JSON.stringify(outcomes));
await client.close();
