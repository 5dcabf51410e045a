// Starts Ganache with a clock that is not behind its last block. Its own command can set the clock only
// after it has begun to listen, and by then a waiting daemon may have had a block mined in the past.
const [library, dbPath, host, port, options] = process.argv.slice(2);

async function serve() {
  const server = require(library).server({ ...JSON.parse(options), database: { dbPath } });
  const call = (method, ...params) => server.provider.request({ method, params });
  const head = await call("eth_getBlockByNumber", "latest", false);
  await call("evm_setTime", Math.max(Date.now(), 1000 * Number(head.timestamp)));
  await server.listen(Number(port), host);
  process.once("SIGTERM", () => server.close());
}

serve();
