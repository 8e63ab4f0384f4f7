// Loaded before any SDK. A wrong recipe would call the real vendor, so only the sidecar is let through.
import net from "node:net";

const connect = net.Socket.prototype.connect;

// HTTP, HTTP/2, TLS and fetch all connect here, before any name is looked up.
net.Socket.prototype.connect = function (...args) {
  const [first, second] = args.flat();
  const { host, port, path } = typeof first === "object" ? first : { port: first, host: second };
  if (path || `${host}:${port}` !== process.env.ONLY_ADDRESS) {
    console.error(`refused to connect to ${path || `${host}:${port}`}`);
    process.exit(70);
  }
  return connect.apply(this, args);
};
