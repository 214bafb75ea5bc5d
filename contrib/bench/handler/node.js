// usage: node node.js PORT. The same service as phased.c, on Node's http module.
require("node:http")
  .createServer((request, response) => {
    if (!request.url.startsWith("/stream?")) {
      response.setHeader("Content-Type", "application/json");
      response.end(`{"hello":"${request.headers.host}"}`);
      return;
    }
    response.writeHead(200, { "Content-Type": "text/event-stream" });
    const events = Number(request.url.slice("/stream?".length));
    for (let n = 0; n < events; n++) response.write(`data: ${n}\n\n`);
    response.end();
  })
  .listen(Number(process.argv[2]), "127.0.0.1");
