// Loaded with NODE_OPTIONS=--require. Some servers that the tests run listen on every interface; this keeps them on loopback.
const net = require("node:net");

const LOOPBACK = "127.0.0.1";
const listen = net.Server.prototype.listen;

net.Server.prototype.listen = function (...args) {
  const [first] = args;
  const callbacks = args.filter((arg) => typeof arg === "function");
  if (first !== null && typeof first === "object") {
    return listen.call(this, "port" in first ? { ...first, host: LOOPBACK } : first, ...callbacks);
  }
  if (typeof first === "string" && !/^\d+$/.test(first)) {
    return listen.apply(this, args); // the path of a socket
  }
  return listen.call(this, typeof first === "function" ? 0 : Number(first ?? 0), LOOPBACK, ...callbacks);
};
