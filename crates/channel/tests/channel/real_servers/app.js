// Answers 202 at once, then reads the event's data and writes its size to a file.
const fs = require("node:fs");
const http = require("node:http");

http
  .createServer((request, response) => {
    let size = 0;
    request.on("data", (chunk) => (size += chunk.length));
    request.on("end", () => fs.writeFileSync(`node-${request.headers["ce-id"]}`, `${size}`));
    response.writeHead(202).end();
  })
  .listen(process.argv[2], "127.0.0.1");
