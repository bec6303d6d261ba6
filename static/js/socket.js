// A WebSocket that reconnects with exponential backoff and jitter.

const MAX_BACKOFF_MS = 5000;

export class ReconnectingSocket {
  #socket;
  #failureCount = 0;
  #retryTimer;

  /** `getPath` is called for each connection attempt. */
  constructor(getPath, { onFrame, onConnectionChange }) {
    Object.assign(this, { getPath, onFrame, onConnectionChange });
    addEventListener("online", () => this.connect());
    this.connect();
  }

  connect() {
    this.close();
    const socket = new WebSocket(location.origin.replace("http", "ws") + this.getPath());
    socket.onopen = () => {
      this.#failureCount = 0;
      this.onConnectionChange(true);
    };
    socket.onmessage = ({ data }) => this.onFrame(JSON.parse(data));
    socket.onclose = () => {
      // Retry once before reporting the disconnection.
      if (this.#failureCount) this.onConnectionChange(false);
      const backoffMs = Math.min(MAX_BACKOFF_MS, 200 * 2 ** this.#failureCount++);
      this.#retryTimer = setTimeout(() => this.connect(), backoffMs * (0.5 + Math.random() / 2));
    };
    this.#socket = socket;
  }

  close() {
    clearTimeout(this.#retryTimer);
    if (!this.#socket) return;
    this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close();
  }
}
