// Web Storage for unsaved text, scoped to the logged-in user.
// Logging out clears it, but a session can also expire before another user logs in.

const ROOT_PREFIX = "user:";
const userPrefix = `${ROOT_PREFIX}${document.querySelector("[data-user]").dataset.user}:`;

/** Every method tolerates a storage that is blocked or over its quota. */
class UserStorage {
  #storage;

  constructor(name) {
    try {
      this.#storage = window[name];
    } catch {
      // The browser's settings block it.
    }
    for (const storageKey of this.#getKeys(ROOT_PREFIX)) if (!storageKey.startsWith(userPrefix)) this.#storage.removeItem(storageKey);
  }

  #getKeys = (keyPrefix) => Object.keys(this.#storage ?? {}).filter((storageKey) => storageKey.startsWith(keyPrefix));

  getItem(storageKey) {
    return JSON.parse(this.#storage?.getItem(userPrefix + storageKey) ?? "null");
  }

  /** Returns the values whose keys begin with `keyPrefix`. */
  getItems(keyPrefix) {
    return this.#getKeys(userPrefix + keyPrefix).map((storageKey) => JSON.parse(this.#storage.getItem(storageKey)));
  }

  /** Returns whether `value` was stored. */
  setItem(storageKey, value) {
    try {
      this.#storage.setItem(userPrefix + storageKey, JSON.stringify(value));
      return true;
    } catch {
      return false;
    }
  }

  removeItem(storageKey) {
    this.#storage?.removeItem(userPrefix + storageKey);
  }
}

export const browserStorage = new UserStorage("localStorage");
export const tabStorage = new UserStorage("sessionStorage");
