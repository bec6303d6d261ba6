// A draft is a cell's text from the opening of its editor until the server has stored it.
// Drafts are kept in localStorage, so they survive a reload, a navigation and a closed tab.
//
//   baseText, version   The value that the user started from, and the record's version then
//   error               Why the last save failed
//   pendingCount        The number of its queued saves; pendingText is the text of the latest

import { browserStorage } from "../storage.js";
import { findCell, getColumn, getGrid, getSavedText, isSameValue, renderCell } from "./cells.js";

const KEY_PREFIX = `grid:${getGrid().dataset.records}`;
const getKey = ({ recordId, columnKey }) => `${KEY_PREFIX}${recordId}/${columnKey}`;
const drafts = new Map();

export const getDraft = (cellAddress) => drafts.get(getKey(cellAddress));
export const getDrafts = () => [...drafts.values()];
export const isIdle = (draft) => !draft.isEditing && !draft.pendingCount;

export function getOrCreateDraft(cell) {
  const [row, column, text] = [cell.parentElement, getColumn(cell), getSavedText(cell)];
  const cellAddress = { recordId: row.dataset.id, columnKey: column.key };
  const label = `Row ${row.cells[0].firstElementChild.textContent}, ${column.name}`;
  return getDraft(cellAddress) ?? { ...cellAddress, label, text, baseText: text, version: row.dataset.version, pendingCount: 0 };
}

function renderDraft(cellAddress) {
  const cell = findCell(cellAddress);
  if (cell) renderCell(cell, getDraft(cellAddress));
  document.dispatchEvent(new Event("drafts-changed"));
}

export function updateDraft(draft, changes) {
  drafts.set(getKey(draft), Object.assign(draft, changes));
  const { recordId, columnKey, label, text, baseText, version, error, pendingCount } = draft;
  const storedDraft = { recordId, columnKey, label, text, baseText, version, error, wasSubmitted: pendingCount > 0 && !draft.isEditing };
  if (text === baseText && !pendingCount) browserStorage.removeItem(getKey(draft));
  else draft.isStored = browserStorage.setItem(getKey(draft), storedDraft);
  renderDraft(draft);
}

export function deleteDraft(draft) {
  drafts.delete(getKey(draft));
  browserStorage.removeItem(getKey(draft));
  renderDraft(draft);
}

/** Renders the drafts over a fresh grid, and deletes those whose text is now the stored value. */
export function reconcileDrafts() {
  for (const draft of getDrafts()) {
    const cell = findCell(draft);
    if (cell && isIdle(draft) && isSameValue(getColumn(cell), draft.text, getSavedText(cell))) deleteDraft(draft);
    else renderDraft(draft);
  }
}

export function restoreDrafts() {
  for (const draft of browserStorage.getItems(KEY_PREFIX)) {
    const error = draft.error ?? (draft.wasSubmitted ? undefined : "Not saved yet.");
    drafts.set(getKey(draft), { ...draft, error, pendingCount: 0, isStored: true });
  }
  reconcileDrafts();
}

// Another tab has saved or discarded a draft that this one restored.
addEventListener("storage", () => {
  for (const draft of getDrafts()) if (draft.isStored && isIdle(draft) && !browserStorage.getItem(getKey(draft))) deleteDraft(draft);
});
