// Launches a server with the official TypeScript client, runs one program as a task, and prints what the client yields.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [code, command, ...args] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
await client.listTools(); // From this the client learns that it may ask for a task.
const messages = [];
for await (const message of client.experimental.tasks.callToolStream({ name: "execute_code", arguments: { code } }))
  messages.push(message);
console.log(JSON.stringify({ messages, listed: (await client.experimental.tasks.listTasks()).tasks }));
await client.close();
