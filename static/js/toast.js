// A one-line notification at the bottom of the window. It can be deferred to the next page load.

import { callApi, workspaceId } from "./http.js";

const popover = document.getElementById("toast");
const [messageElement, actionButton] = popover.children;
let hideTimer;

/**
 * With `trashedId`, it offers to restore that object from the trash.
 * With `undoAction`, it offers to POST to `undoAction.path` and then open `undoAction.redirectUrl`.
 */
export function showToast(message, trashedId, undoAction) {
  messageElement.textContent = message;
  actionButton.hidden = !trashedId && !undoAction;
  actionButton.textContent = undoAction ? "Undo" : "Restore";
  actionButton.onclick = () =>
    undoAction
      ? sendUndo(undoAction).catch(showErrorToast)
      : callApi("POST", `workspaces/${workspaceId}/trash/${trashedId}/restore/`).then(() => showToast("Restored."), showErrorToast);
  popover.showPopover();
  clearTimeout(hideTimer);
  hideTimer = setTimeout(() => popover.hidePopover(), 8000);
}

async function sendUndo({ path, redirectUrl }) {
  showToast("Undoing…");
  await callApi("POST", path);
  showToastOnNextPage("Undone.");
  location.assign(redirectUrl);
}

export const showErrorToast = (error) => showToast(error.message);
export const showToastOnNextPage = (...args) => sessionStorage.setItem("toast", JSON.stringify(args));

const pendingToast = sessionStorage.getItem("toast");
sessionStorage.removeItem("toast");
if (pendingToast) showToast(...JSON.parse(pendingToast));
