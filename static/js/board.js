// The Task board: moving cards, and assigning several at once.

import { registerActions } from "./actions.js";
import { parseAssignee } from "./forms.js";
import { callApi } from "./http.js";
import { refreshRegions } from "./live.js";
import { showErrorToast } from "./toast.js";

const getBoard = () => document.getElementById("board");
const bulkForm = document.getElementById("bulk");
const getSelectedCheckboxes = () => [...getBoard().querySelectorAll(".task :checked")];
const saveTimers = new Map();
let draggedCard = null;
let saveQueue = Promise.resolve();

/** Optimistic update: if the server rejects the move, the next refresh reverts it. */
function moveCard(card, lane, delayMs = 0) {
  if (!lane || lane.contains(card)) return;
  lane.querySelector(".cards").prepend(card);
  card.querySelector("a").focus();
  clearTimeout(saveTimers.get(card));
  saveTimers.set(card, setTimeout(() => saveCardStatus(card), delayMs));
  Object.assign(getBoard().dataset, { busy: "", touched: "" });
}

function saveCardStatus(card) {
  clearTimeout(saveTimers.get(card));
  saveTimers.delete(card);
  const fields = { status: card.closest(".lane").dataset.status };
  const request = (saveQueue = saveQueue.then(async () => {
    await callApi("PATCH", `${getBoard().dataset.tasks}${card.dataset.id}/`, fields).catch(showErrorToast);
    if (saveQueue === request && !saveTimers.size) delete getBoard().dataset.busy;
    refreshRegions("task");
  }));
}

// Keyboard moves are debounced, so intermediate lanes are neither saved nor broadcast.
const MOVE_DEBOUNCE_MS = 700;
addEventListener("beforeunload", () => [...saveTimers.keys()].forEach(saveCardStatus));

function highlightDropTarget(lane) {
  for (const child of getBoard().children) child.classList.toggle("drop-target", child === lane);
}

document.addEventListener("dragstart", ({ target, dataTransfer }) => {
  if (!(draggedCard = target.closest?.(".task[draggable=true]"))) return;
  draggedCard.dataset.busy = "";
  dataTransfer.effectAllowed = "move";
});

document.addEventListener("dragover", (event) => {
  const lane = draggedCard && event.target.closest?.(".lane");
  highlightDropTarget(lane);
  if (lane) event.preventDefault();
});

document.addEventListener("drop", ({ target }) => draggedCard && moveCard(draggedCard, target.closest(".lane")));

document.addEventListener("dragend", () => {
  delete draggedCard?.dataset.busy;
  draggedCard = null;
  highlightDropTarget(null);
});

document.addEventListener("keydown", (event) => {
  const card = event.target.closest?.(".task");
  if (!card || event.altKey || event.ctrlKey || event.metaKey) return;
  const laneSibling = { ArrowLeft: "previousElementSibling", ArrowRight: "nextElementSibling" }[event.key];
  const cardSibling = { ArrowUp: "previousElementSibling", ArrowDown: "nextElementSibling" }[event.key];
  let lane = laneSibling && card.closest(".lane")[laneSibling];
  if (laneSibling && event.shiftKey && card.draggable) moveCard(card, lane, MOVE_DEBOUNCE_MS);
  else if (laneSibling) {
    while (lane && !lane.querySelector(".task")) lane = lane[laneSibling];
    lane?.querySelector(".task a").focus();
  } else if (cardSibling) card[cardSibling]?.querySelector("a")?.focus();
  else if (event.key === " ") card.querySelector("input")?.click();
  else return;
  event.preventDefault();
});

function renderSelection() {
  if (!bulkForm) return; // A viewer's page has none.
  bulkForm.elements.retry.hidden = !getBoard().querySelector("#lane-failed .task :checked");
  bulkForm.hidden = !getSelectedCheckboxes().length;
  document.getElementById("selection-count").textContent = `${getSelectedCheckboxes().length} selected`;
}

document.addEventListener("refreshed", renderSelection);
document.addEventListener("change", ({ target }) => {
  if ("selectAll" in target.dataset) {
    for (const checkbox of target.closest(".lane").querySelectorAll(".task input")) checkbox.checked = target.checked;
  }
  renderSelection();
});

bulkForm?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const fields = { task_ids: getSelectedCheckboxes().map((checkbox) => checkbox.value), ...parseAssignee(bulkForm.elements.assignee.value) };
  try {
    await callApi("POST", `${getBoard().dataset.tasks}${event.submitter.name || "assign"}/`, fields);
    for (const checkbox of getBoard().querySelectorAll(":checked")) checkbox.checked = false;
    bulkForm.reset();
    renderSelection();
    refreshRegions("task");
  } catch (error) {
    showErrorToast(error);
  }
});

registerActions({
  "show-more"(button) {
    const url = new URL(location);
    url.searchParams.set(...button.dataset.length.split(":"));
    history.replaceState(null, "", url);
    refreshRegions("task");
  },
});
