// Drives an agent with the official TypeScript SDK, and prints what it saw. Arguments: SDK module, agent, folder.
import { spawn } from "node:child_process";
import { Readable } from "node:stream";

const [sdk, program, cwd] = process.argv.slice(2);
const acp = await import(sdk);
const report = { stops: [], updates: [], traffic: [] };
const choices = ["allow_once", "reject_once", "allow_once"];
let onUpdate = () => {};

async function withAgent(work) {
  const child = spawn(program, ["--agent", "ask"], { stdio: ["pipe", "pipe", "inherit"] });
  const [input, copy] = Readable.toWeb(child.stdout).tee();
  const heard = new Response(copy).text();
  let said = "";
  const output = new WritableStream({
    write(chunk) {
      said += Buffer.from(chunk);
      child.stdin.write(chunk);
    },
  });
  await acp
    .client({ name: "test" })
    .onRequest("session/request_permission", ({ params }) => {
      const kind = choices.shift();
      return { outcome: { outcome: "selected", optionId: params.options.find((one) => one.kind === kind).optionId } };
    })
    .onNotification("session/update", ({ params }) => onUpdate(params.update))
    .connectWith(acp.ndJsonStream(output, input), async (agent) => {
      await agent.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION });
      await work(agent);
    });
  child.stdin.end();
  const lines = (text) => text.trim().split("\n").map((line) => JSON.parse(line));
  report.traffic.push([lines(await heard), lines(said)]);
}

let sessionId;
const say = async (agent, text) =>
  report.stops.push((await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] })).stopReason);

await withAgent(async (agent) => {
  ({ sessionId } = await agent.request("session/new", { cwd, mcpServers: [] }));
  await say(agent, "edit");
  await say(agent, "denied");
  onUpdate = (update) => update.status === "in_progress" && agent.notify("session/cancel", { sessionId });
  await say(agent, "cancelled");
});
onUpdate = (update) => report.updates.push(update);
await withAgent(async (agent) => {
  await agent.request("session/load", { sessionId, cwd, mcpServers: [] });
  await say(agent, "again");
});
console.log(JSON.stringify(report));
