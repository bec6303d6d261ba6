// Keyboard and pointer input on cells whose editor is closed.

import { getNeighbour, isCell, isReadOnly } from "./cells.js";
import { isCharacterKey, openEditor, setCellText } from "./editor.js";
import { deleteRow } from "./rows.js";

const ARROW_KEY_OFFSETS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const coarsePointerQuery = matchMedia("(pointer: coarse)");

const activateCell = (cell) => (cell.matches(".checkbox") ? setCellText(cell, String(!cell.matches(".on"))) : openEditor(cell));

document.addEventListener("keydown", (event) => {
  const { target: cell, key } = event;
  if (!isCell(cell) || (isReadOnly() && !ARROW_KEY_OFFSETS[key])) return;
  const isShortcut = event.ctrlKey || event.metaKey;
  if (key === "Delete" || key === "Backspace") isShortcut ? deleteRow(cell.parentElement) : setCellText(cell, "");
  else if (key !== " " && isCharacterKey(event) && !(event.altKey && !event.ctrlKey && /\w/.test(key))) openEditor(cell, key);
  else if (isShortcut || event.altKey) return;
  else if (ARROW_KEY_OFFSETS[key]) getNeighbour(cell, ARROW_KEY_OFFSETS[key]).focus();
  else if (["Enter", "F2", " "].includes(key)) activateCell(cell);
  else return;
  event.preventDefault();
});

// Input methods, dead keys and dictation send text without a character key, and only to an editable element.
// So the focused cell is editable, and forwards all input to its editor. On a touch screen that would open the keyboard.
document.addEventListener("focusin", ({ target }) => isCell(target) && !isReadOnly() && !coarsePointerQuery.matches && (target.contentEditable = "true"));
document.addEventListener("focusout", ({ target }) => isCell(target) && target.removeAttribute("contenteditable"));
document.addEventListener("compositionstart", ({ target }) => isCell(target) && openEditor(target, ""));
document.addEventListener("beforeinput", (event) => {
  if (!isCell(event.target)) return;
  event.preventDefault();
  if (event.inputType === "insertText" && event.data) openEditor(event.target, event.data);
});

// A second click opens a cell, which also works on a touch screen. One is enough for a checkbox.
let wasFocused = false;
document.addEventListener("pointerdown", ({ target }) => (wasFocused = target.closest("td") === document.activeElement));
document.addEventListener("click", ({ target }) => {
  const cell = target.closest("#grid td");
  if (cell && !isReadOnly() && !("busy" in cell.dataset) && (wasFocused || cell.matches(".checkbox"))) activateCell(cell);
});
