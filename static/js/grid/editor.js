// Editing one cell in place. Every keystroke goes into the cell's draft.

import { createElement } from "../http.js";
import { findCell, getColumn, getNeighbour } from "./cells.js";
import { formatDate, parseDate } from "./dates.js";
import { deleteDraft, getOrCreateDraft, updateDraft } from "./drafts.js";
import { parseText } from "./parsing.js";
import { saveDraft } from "./saving.js";

/** AltGr is reported as Ctrl+Alt on Windows, and Option types characters on a Mac. */
export const isCharacterKey = ({ key, ctrlKey, metaKey, altKey }) => !metaKey && (!ctrlKey || altKey) && [...key].length === 1;

function createDatePicker(control) {
  const picker = document.getElementById("date-picker").content.firstElementChild.cloneNode(true);
  const input = picker.querySelector("input");
  input.onclick = () => input.showPicker();
  input.onfocus = () => (input.value = parseDate(control.value) ?? "");
  input.onchange = () => {
    control.value = input.value;
    control.dispatchEvent(new Event("input"));
  };
  return picker;
}

/** Returns the control, then its accessories. Native date and select controls would drop typed characters. */
function createControls({ type, options }, text, isTyping) {
  const createOptions = (values) => values.map((value) => new Option(value, value));
  if (options.length && !isTyping && ["", ...options].includes(text)) return [createElement("select", {}, ...createOptions(["", ...options]))];
  if (!options.length && ["text", "select"].includes(type)) return [createElement("textarea", { rows: 1 })];
  const input = createElement("input", { autocomplete: "off", inputMode: type === "number" ? "decimal" : "text" });
  if (type === "date") return [input, createDatePicker(input)];
  if (!options.length) return [input];
  input.setAttribute("list", "cell-options");
  return [input, createElement("datalist", { id: "cell-options" }, ...createOptions(options))];
}

/** Returns what `text` would be stored as, for the column types that interpret it. */
function getPreview(column, text) {
  try {
    const parsedText = parseText(column, text);
    return parsedText && column.type === "date" ? formatDate(parsedText) : parsedText === text ? "" : parsedText;
  } catch {
    return ""; // It is incomplete or invalid, which is reported when it is saved.
  }
}

export function setCellText(cell, text) {
  const draft = getOrCreateDraft(cell);
  updateDraft(draft, { text, isModifiedInThisTab: true });
  return saveDraft(draft);
}

/** With `typedText`, that replaces the cell's text. */
export function openEditor(cell, typedText) {
  const [draft, column] = [getOrCreateDraft(cell), getColumn(cell)];
  const initialText = draft.text;
  const [control, ...accessories] = createControls(column, draft.text, typedText !== undefined);
  const preview = createElement("output", { className: "cell-preview" });
  const editor = createElement("div", {}, control, ...accessories, preview);
  Object.assign(control, { className: "cell-editor", ariaLabel: column.name, value: typedText ?? draft.text });

  function readControl() {
    updateDraft(draft, { text: control.value, isEditing: true, isModifiedInThisTab: draft.isModifiedInThisTab || control.value !== initialText });
    preview.value = getPreview(column, control.value);
  }

  function closeEditor() {
    editor.removeEventListener("focusout", handleFocusOut);
    editor.remove();
    delete cell.dataset.busy;
    updateDraft(draft, { isEditing: false });
  }

  function handleFocusOut({ relatedTarget }) {
    // When the window loses the focus, the active element stays.
    if (editor.contains(relatedTarget ?? document.activeElement)) return;
    closeEditor();
    // Saving the same text again would only repeat the error.
    if (!draft.error || draft.text !== initialText) saveDraft(draft);
  }

  function cancelEdit() {
    closeEditor();
    draft.pendingCount ? updateDraft(draft, { text: draft.pendingText }) : deleteDraft(draft);
    cell.focus();
  }

  async function commitEdit(offset) {
    closeEditor();
    const nextCell = getNeighbour(cell, offset);
    nextCell.focus();
    const isSaved = await saveDraft(draft);
    // Once the user has moved on, taking the focus would send their keystrokes to the wrong cell.
    const failedCell = !isSaved && document.activeElement.id === nextCell.id && findCell(draft);
    if (failedCell) openEditor(failedCell);
  }

  control.oninput = readControl;
  editor.addEventListener("focusout", handleFocusOut);
  editor.onkeydown = (event) => {
    const { key, shiftKey } = event;
    if (event.isComposing || event.keyCode === 229) return;
    if (key === "Escape") cancelEdit();
    else if (key === "Tab") commitEdit([0, shiftKey ? -1 : 1]);
    else if (key === "Enter" && !shiftKey) commitEdit([1, 0]);
    else if (event.target.matches("select, [type=date]") && key !== " " && isCharacterKey(event)) {
      closeEditor();
      openEditor(cell, key);
    } else return;
    event.preventDefault();
  };

  cell.dataset.busy = "";
  cell.append(editor);
  control.focus();
  readControl();
  // A date is usually retyped, not amended.
  if (column.type === "date" && draft.text === draft.baseText && typedText === undefined) control.select();
}
