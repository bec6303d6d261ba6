// The list of drafts that are not saved, including those of rows on other pages.

import { createElement } from "../http.js";
import { deleteDraft, getDrafts, restoreDrafts } from "./drafts.js";
import { findCell } from "./cells.js";
import { openEditor } from "./editor.js";
import { saveDraft, verifyDraft } from "./saving.js";

const MAX_KEEPALIVE_LENGTH = 500; // With its JSON, it stays below the limit in http.js.
const draftList = document.getElementById("unsaved");
let renderedState = "[]";

function createItem(draft) {
  const createButton = (label, onclick) => createElement("button", { className: "button", ariaLabel: `${label} ${draft.label}`, onclick }, label);
  const link = createElement("a", { href: `?record=${draft.recordId}` }, draft.label);
  link.onclick = (event) => {
    const cell = findCell(draft);
    if (!cell) return;
    event.preventDefault();
    openEditor(cell);
  };
  const description = createElement("div", { className: "grow" }, link, ": ", createElement("q", {}, draft.text), createElement("p", {}, draft.error));
  return createElement("li", { className: "row" }, description, createButton("Retry", () => saveDraft(draft)), createButton("Discard", () => deleteDraft(draft)));
}

document.addEventListener("drafts-changed", () => {
  const failedDrafts = getDrafts().filter(({ error }) => error);
  const state = JSON.stringify(failedDrafts.map(({ label, text, error }) => [label, text, error]));
  // Replacing a button between mousedown and mouseup would lose its click.
  if (state !== renderedState) draftList.replaceChildren(...failedDrafts.map(createItem));
  renderedState = state;
  draftList.hidden = !failedDrafts.length;
});

// The draft persists locally, but other users do not see it. A single short keepalive request survives page unload.
addEventListener("beforeunload", (event) => {
  const changedDrafts = getDrafts().filter((draft) => draft.pendingCount || (draft.isModifiedInThisTab && draft.text !== draft.baseText));
  const isSavePending = ({ pendingCount, isEditing, text }) => pendingCount === 1 && !isEditing && text.length < MAX_KEEPALIVE_LENGTH;
  if (changedDrafts.length > 1 || !changedDrafts.every(isSavePending)) event.preventDefault();
});

export function resumeEditing() {
  restoreDrafts();
  for (const draft of getDrafts()) if (!draft.error) verifyDraft(draft);
  const cell = getDrafts().filter(({ error }) => error).map(findCell).find(Boolean);
  if (cell && !document.activeElement.closest("#grid")) openEditor(cell);
}
