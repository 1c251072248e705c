// Publishes an order.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const outrider = process.env.OUTRIDER_URL ?? "http://127.0.0.1:7600";

// Returns the message's id. The Idempotency-Key makes the retries safe.
async function publish(topic, key, value) {
  const headers = {
    "Content-Type": "application/json",
    "Outrider-Key": encodeURIComponent(key),
    "Idempotency-Key": randomUUID(),
  };
  let problem;
  for (let pause = 0; pause < 5; pause++) {
    await sleep(pause * 1000);
    try {
      const response = await fetch(`${outrider}/v1/topics/${topic}/messages`, {
        method: "POST",
        headers,
        body: JSON.stringify(value),
        signal: AbortSignal.timeout(15_000),
      });
      if (response.ok) return (await response.json()).id;
      problem = await response.text();
      if (response.status < 500) break;
    } catch (error) {
      problem = error.cause ?? error;
    }
  }
  throw new Error(`cannot publish: ${problem}`);
}

console.log("published", await publish("orders", "order-17", { total: 19.99 }));
