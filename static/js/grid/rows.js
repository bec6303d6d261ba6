// The row headers: selecting a row, and deleting it.

import { registerActions } from "../actions.js";
import { openDialog } from "../dialog.js";
import { handleSuccess } from "../forms.js";
import { callApi } from "../http.js";
import { showErrorToast } from "../toast.js";
import { getRecordPath } from "./cells.js";

async function trashRecord(recordId) {
  await callApi("DELETE", getRecordPath(recordId));
  handleSuccess({ trashedId: recordId });
}

export function deleteRow(row) {
  (row.nextElementSibling ?? row.previousElementSibling)?.cells[document.activeElement.cellIndex]?.focus();
  trashRecord(row.dataset.id).catch(showErrorToast);
}

let pointerType;
document.addEventListener("pointerdown", (event) => (pointerType = event.pointerType));

registerActions({
  "select-row": (rowNumberButton) => rowNumberButton.closest("th").nextElementSibling?.focus({ preventScroll: true }),

  "delete-row"(button) {
    const row = button.closest("tr");
    // Browsers redirect a tap to the nearest button, so it may have been meant for the row number.
    if (pointerType === "mouse") deleteRow(row);
    else openDialog({ title: `${button.ariaLabel}?`, detail: "It goes to the trash.", button: "Delete", onConfirm: () => trashRecord(row.dataset.id) });
  },
});
