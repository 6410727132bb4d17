// A controller in JavaScript, written from docs/protocol.md: node controller.mjs tcp://127.0.0.1:5555
import { Dealer } from "zeromq";

const socket = new Dealer({ linger: 1000 });
socket.events.on("disconnect", () => setTimeout(() => fail("The twin has gone."), 1000).unref());
socket.connect(process.argv[2] ?? "tcp://127.0.0.1:5555");
const send = (message) => socket.send(JSON.stringify(message));

function fail(reason) {
  console.error(reason);
  process.exit(1);
}

await send({ type: "hello", version: 1, role: "balancer", name: "javascript" });
let widest;
for await (const [frame] of socket) {
  const message = JSON.parse(frame);
  if (message.type === "error") fail(message.message);
  if (message.type === "end") fail(message.reason);
  if (message.type === "welcome") {
    widest = message.cells.reduce((a, b) => (b.bandwidth_mhz > a.bandwidth_mhz ? b : a)).carrier;
  }
  if (message.type !== "observation") continue;
  if (message.last) break;
  // A busy cell sends its idle UEs to the widest carrier.
  const thresholds = message.counters.prb_utilisation.map((load) => (load > 0.6 ? -112 : -44));
  await send({ type: "action", step: message.step, settings: { [`imlb_target_dbm.${widest}`]: thresholds } });
}
await send({ type: "bye" });
socket.close();
