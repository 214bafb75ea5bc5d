// Node's view of where requests end: it answers each with its target, once it has all the content.
"use strict";
const http = require("node:http");

const server = http.createServer((request, response) => {
  request.resume().on("end", () => {
    response.setHeader("X-Target", encodeURIComponent(request.url));
    response.setHeader("Content-Length", 0);
    response.end();
  });
});
server.httpAllowHalfOpen = true;
// By default an error would cut off the answers to the requests before it.
server.on("clientError", (_, socket) => setImmediate(() => socket.end()));
server.listen(0, "127.0.0.1", () => console.log(`port ${server.address().port}`));
process.on("SIGTERM", () => process.exit(0));
