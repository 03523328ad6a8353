// UTCP's code mode as an MCP server on stdio, with one tool. Its argument is a JSON object of `mcpServers` entries.

const { Server } = require("@modelcontextprotocol/sdk/server/index.js");
const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");
const { CallToolRequestSchema } = require("@modelcontextprotocol/sdk/types.js");
const { CodeModeUtcpClient } = require("@utcp/code-mode");
require("@utcp/mcp");

console.log = console.info = () => {}; // UTCP logs each call to stdout, where the protocol is.

async function connect(entries) {
  const client = await CodeModeUtcpClient.create();
  const register = ([name, entry]) => {
    const mcpServers = { [name]: { transport: entry.url ? "http" : "stdio", ...entry } };
    return client.registerManual({ name, call_template_type: "mcp", config: { mcpServers } });
  };
  await Promise.all(Object.entries(entries).map(register));
  return client;
}

const connecting = connect(JSON.parse(process.argv[2]));
const server = new Server({ name: "utcp", version: "1" }, { capabilities: { tools: {} } });
server.setRequestHandler(CallToolRequestSchema, async ({ params }) => {
  const { result, logs } = await (await connecting).callToolChain(params.arguments.code, 55_000, 256);
  return { content: [{ type: "text", text: JSON.stringify(result ?? logs) }] };
});
process.stdin.on("end", () => process.exit());
server.connect(new StdioServerTransport());
