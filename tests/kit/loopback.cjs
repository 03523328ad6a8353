// Loaded with NODE_OPTIONS=--require. Some servers that the tests run listen on every interface; this keeps them on loopback.
const { Server } = require("node:net");

// Passing a host to `listen` would make it asynchronous, and some of them read their port at once.
const bind = Server.prototype._listen2;
if (typeof bind !== "function") throw new Error("This Node cannot be kept on loopback this way.");

Server.prototype._listen2 = function (address, port, family, ...rest) {
  const isEverywhere = port >= 0 && (!address || address === "0.0.0.0" || address === "::");
  return isEverywhere
    ? bind.call(this, "127.0.0.1", port, 4, ...rest)
    : bind.call(this, address, port, family, ...rest);
};
