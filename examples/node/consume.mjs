// Takes orders by push. A 2xx answer acks one, and any other has it retried.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

function charge(key, order) {
  if (order.total === undefined) throw new Error("the order has no total");
  console.log(`charged ${key}: ${order.total}`);
}

createServer(async (request, response) => {
  try {
    charge(decodeURIComponent(request.headers["outrider-key"]), await json(request));
    response.writeHead(204).end();
  } catch (error) {
    response.writeHead(500).end(error.message);
  }
}).listen(process.env.PORT ?? 8080, "127.0.0.1");
