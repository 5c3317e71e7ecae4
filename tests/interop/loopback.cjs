// Preloaded into Node servers that have no option for it, so that they listen on loopback only.
// Giving `listen` a host would make it asynchronous, and some read their port straight after.
const { Server } = require("node:net");
const bind = Server.prototype._listen2;

Server.prototype._listen2 = function (address, port, family, ...rest) {
  if (!address) [address, family] = ["127.0.0.1", 4];
  return bind.call(this, address, port, family, ...rest);
};
