// The WebSocket to the session, and the session's LSL clock.
"use strict";

const TOKEN_QUERY = `?token=${encodeURIComponent(new URLSearchParams(location.search).get("token"))}`;
const PING_INTERVAL_MS = 500;
const RECONNECT_DELAY_MS = 1000;
const MAX_CLOCK_PROBES = 20;

class Connection {
  #socket;
  #probes = [];
  #isReplaced = false;

  // `handlers` has a function for each type of message, and one for "closed".
  constructor(handlers) {
    this.handlers = handlers;
    this.#openSocket();
    setInterval(() => this.#sendPing(), PING_INTERVAL_MS);
  }

  close() {
    this.#socket.onclose = null;
    this.#socket.close();
  }

  sendMessage(message) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }

  // Return the LSL time in seconds. The quickest recent round trip gives the offset.
  readClock() {
    const probe = this.#probes.reduce((best, next) => (next.roundTrip < best.roundTrip ? next : best), {
      roundTrip: Infinity,
      offset: 0,
    });
    return performance.now() / 1000 + probe.offset;
  }

  #sendPing() {
    this.sendMessage({ type: "ping", sent: performance.now() / 1000 });
  }

  #openSocket() {
    this.#socket = new WebSocket(`ws://${location.host}/socket${TOKEN_QUERY}`);
    this.#socket.onopen = () => this.#sendPing();
    this.#socket.onmessage = (event) => this.#handleMessage(JSON.parse(event.data));
    this.#socket.onclose = () => {
      this.handlers.closed(this.#isReplaced);
      if (!this.#isReplaced) setTimeout(() => this.#openSocket(), RECONNECT_DELAY_MS);
    };
  }

  #handleMessage(message) {
    if (message.type === "pong") {
      const received = performance.now() / 1000;
      const offset = message.clock - (message.sent + received) / 2;
      this.#probes = [...this.#probes, { roundTrip: received - message.sent, offset }].slice(-MAX_CLOCK_PROBES);
    } else if (message.type === "replaced") {
      this.#isReplaced = true;
    } else {
      this.handlers[message.type](message);
    }
  }
}
