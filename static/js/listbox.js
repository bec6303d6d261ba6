// An autocomplete listbox: options load as the user types, and the arrow keys move the selection.

import { fetchPartial } from "./http.js";

export class Listbox {
  #latestRequestId = 0;

  constructor(list) {
    this.list = list;
    list.addEventListener("pointermove", ({ target }) => this.#selectOption(target.closest("[role=option]") ?? this.selectedOption));
  }

  get selectedOption() {
    return this.list.querySelector("[aria-selected]");
  }

  /** Returns false if the request failed, was cancelled or was superseded by a later one. */
  async loadOptions(url, input) {
    const requestId = ++this.#latestRequestId;
    const fragment = await fetchPartial(url).catch(() => null);
    if (!fragment || requestId !== this.#latestRequestId) return false;
    this.input = input;
    this.list.replaceChildren(fragment);
    this.#selectOption(this.list.querySelector("[role=option]"));
    return true;
  }

  cancelLoad() {
    this.#latestRequestId++;
  }

  /** Returns whether `key` is ArrowUp or ArrowDown. */
  handleArrowKey({ key }) {
    const options = [...this.list.querySelectorAll("[role=option]")];
    const offset = { ArrowDown: 1, ArrowUp: -1 }[key];
    if (offset) this.#selectOption(options.at((options.indexOf(this.selectedOption) + offset) % options.length));
    return Boolean(offset);
  }

  #selectOption(option) {
    this.selectedOption?.removeAttribute("aria-selected");
    option?.setAttribute("aria-selected", "true");
    option?.scrollIntoView({ block: "nearest" });
    this.input?.setAttribute("aria-activedescendant", option?.id ?? "");
  }
}
