// Launches a server with the official TypeScript client, runs one program, and prints the envelope.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [code, command, ...args] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
await client.listTools();
const result = await client.callTool({ name: "execute_code", arguments: { code } });
console.log(result.content[0].text);
await client.close();
