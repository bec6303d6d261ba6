// The search dialog (Ctrl+K).

import { registerActions } from "./actions.js";
import { Listbox } from "./listbox.js";
import { workspaceId } from "./http.js";

const dialog = document.getElementById("search");
const input = dialog.querySelector("input");
const listbox = new Listbox(document.getElementById("hits"));
let loadPromise;

function openSearch() {
  dialog.showModal();
  input.select();
}

registerActions({ search: openSearch });

document.addEventListener("keydown", (event) => {
  if (event.key?.toLowerCase() !== "k" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  openSearch();
});

input.addEventListener("input", () => {
  loadPromise = listbox.loadOptions(`/w/${workspaceId}/search/?q=${encodeURIComponent(input.value.toWellFormed())}`, input);
});

input.addEventListener("keydown", async (event) => {
  if (event.isComposing) return;
  if (listbox.handleArrowKey(event)) event.preventDefault();
  else if (event.key === "Enter") {
    await loadPromise;
    listbox.selectedOption?.click();
  }
});

dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
