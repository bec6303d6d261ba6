// Saving drafts, one at a time. A conflict is per cell: changes to the record's other cells are kept.

import { callApi } from "../http.js";
import { chooseVersion } from "../conflicts.js";
import { showErrorToast } from "../toast.js";
import { findColumn, formatValue, getGrid, getRecordPath, isSameValue, renderRecord } from "./cells.js";
import { deleteDraft, getDraft, getDrafts, isIdle, updateDraft } from "./drafts.js";
import { parseText } from "./parsing.js";

let saveQueue = Promise.resolve();

const hasValue = (record, column, text) => isSameValue(column, formatValue(record.values[column.name]), text);

function requireColumn({ columnKey }) {
  const column = findColumn(columnKey);
  if (!column) throw new Error("This column was removed. Restore it under Columns to save the text.");
  return column;
}

/** A live refresh waits meanwhile, or the dialog could not return the focus to its cell. */
async function promptForVersion(conflict) {
  getGrid().dataset.busy = "";
  const choice = await chooseVersion(conflict);
  delete getGrid().dataset.busy;
  return choice;
}

/** Returns the record as it is stored, with `text` or with the value that the user chose instead. */
async function patchCell(draft, text) {
  let { version, baseText } = draft;
  for (;;) {
    const column = requireColumn(draft);
    try {
      return await callApi("PATCH", getRecordPath(draft.recordId), { values: { [column.name]: text }, version });
    } catch (error) {
      const { current: currentRecord } = error.data ?? {};
      if (!currentRecord) throw error;
      if (!hasValue(currentRecord, column, baseText)) {
        // A modal dialog would take the keystrokes of an open editor.
        const choice = !getDrafts().some(({ isEditing }) => isEditing) && (await promptForVersion(error.data));
        if (choice === "theirs") return currentRecord;
        baseText = formatValue(currentRecord.values[column.name]);
        if (!choice) throw new Error(`This cell was changed to “${baseText.slice(0, 80)}” after you opened it.`);
      }
      version = currentRecord.version;
    }
  }
}

function applyRecord(record, savedDraft) {
  renderRecord(record, getDraft);
  for (const draft of getDrafts().filter(({ recordId }) => recordId === record.id)) {
    const column = findColumn(draft.columnKey);
    if (column && (draft === savedDraft || hasValue(record, column, draft.baseText))) {
      updateDraft(draft, { baseText: formatValue(record.values[column.name]), version: record.version });
    }
  }
}

async function submitText(draft, text) {
  try {
    applyRecord(await patchCell(draft, text), draft);
    updateDraft(draft, { pendingCount: draft.pendingCount - 1, error: undefined });
    if (isIdle(draft) && draft.text === text) deleteDraft(draft);
    return true;
  } catch (error) {
    updateDraft(draft, { pendingCount: draft.pendingCount - 1, error: error.message });
    showErrorToast(error);
    return false;
  }
}

/** Resolves to whether it was saved. Otherwise the draft stays, with its `error`. */
export async function saveDraft(draft) {
  let text;
  try {
    // An unchanged value is valid even if it would not be accepted as input.
    text = draft.text === draft.baseText ? draft.text : parseText(requireColumn(draft), draft.text);
  } catch (error) {
    updateDraft(draft, { error: error.message });
    showErrorToast(error);
    return false;
  }
  if (text === draft.baseText && !draft.pendingCount) {
    deleteDraft(draft);
    return true;
  }
  updateDraft(draft, { text, pendingText: text, pendingCount: draft.pendingCount + 1, error: undefined });
  return (saveQueue = saveQueue.then(() => submitText(draft, text)));
}

/** Checks whether a restored draft was saved, if its request was in flight at page unload. */
export async function verifyDraft(draft) {
  const record = await callApi("GET", getRecordPath(draft.recordId)).catch(() => null);
  const column = findColumn(draft.columnKey);
  if (getDraft(draft) !== draft || !isIdle(draft)) return;
  if (record && column && hasValue(record, column, draft.text)) deleteDraft(draft);
  else updateDraft(draft, { error: "The page was left before this was saved." });
}
