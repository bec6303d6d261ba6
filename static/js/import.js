// Spreadsheet import. The browser uploads the file for each preview and again for the import.

import { callApi, createElement } from "./http.js";
import { showToastOnNextPage } from "./toast.js";

const form = document.getElementById("import");
const { file: fileInput, name: nameInput, key: keySelect, mode: modeSelect, suggestion: suggestionButton, sheet: sheetSelect, header_row: headerRowInput, start: submitButton } = form.elements;
const getElementById = (id) => document.getElementById(id);
const progress = getElementById("progress");
const formatNumber = (number) => number.toLocaleString("en");
const formatCounts = (counts) => Object.entries(counts).map(([label, count]) => `${formatNumber(count)} ${label}`).join(", ");
let columnTypes = {};
let latestRequestId = 0;

function postForm(path) {
  const body = new FormData(form);
  body.set("types", JSON.stringify(columnTypes));
  return callApi("POST", form.dataset.path + path, body);
}

function showProgress(statusText) {
  getElementById("import-status").textContent = statusText;
  progress.hidden = !statusText;
  progress.removeAttribute("value");
  submitButton.disabled = Boolean(statusText);
}

function showProblems(problems) {
  const createNotice = ({ detail, asks: fieldId }) =>
    createElement("p", { className: `notice ${fieldId ? "warning" : "error"}` }, fieldId ? detail.replace(/ Set \w+ to .*$/, " Choose below.") : detail);
  getElementById("problems").replaceChildren(...problems.map(createNotice));
  for (const { asks: fieldId } of problems) if (fieldId) getElementById(fieldId).parentElement.hidden = false;
}

function createHeaderCell(column) {
  const typeSelect = getElementById("type-picker").content.firstChild.cloneNode(true);
  const isExistingColumn = [...(keySelect?.options ?? [])].some((option) => option.value.toLowerCase() === column.name.toLowerCase());
  Object.assign(typeSelect, { value: column.type, ariaLabel: `Type of ${column.name}`, disabled: isExistingColumn });
  typeSelect.onchange = () => (columnTypes[column.name] = typeSelect.value);
  return createElement("th", {}, createElement("span", { className: "truncate" }, column.name), typeSelect);
}

function renderPreview(preview) {
  const createCell = ({ type, cells }, rowIndex) =>
    createElement("td", { className: `${type}${cells[rowIndex] === true ? " on" : ""}` }, createElement("span", {}, String(cells[rowIndex] ?? "")));
  const rows = preview.row_numbers.map((_, rowIndex) => createElement("tr", {}, ...preview.columns.map((column) => createCell(column, rowIndex))));
  form.querySelector("thead tr").replaceChildren(...preview.columns.map(createHeaderCell));
  form.querySelector("tbody").replaceChildren(...rows);
  sheetSelect.replaceChildren(...preview.sheets.map((sheetName) => new Option(sheetName, sheetName, false, sheetName === preview.sheet)));
  sheetSelect.parentElement.hidden = preview.sheets.length < 2;
  headerRowInput.placeholder = preview.header_row;
  getElementById("notes").replaceChildren(...preview.notes.map((note) => createElement("p", {}, note)));
  const rowCount = "added" in preview ? preview.added + preview.updated : preview.row_count;
  submitButton.textContent = `${modeSelect?.value === "replace" ? "Replace all with" : "Import"} ${formatNumber(rowCount)} row${rowCount === 1 ? "" : "s"}`;
}

/** Shows the effect on an existing table. The counts are absent for a new table or a preview with problems. */
function showPlan({ added: addedCount, updated: updatedCount, identical: identicalCount, removed: removedCount, suggested_key: suggestedKey }) {
  getElementById("plan").hidden = addedCount === undefined;
  if (addedCount === undefined) return;
  const shouldSkipIdentical = !modeSelect.value;
  const counts = shouldSkipIdentical ? { added: addedCount, updated: updatedCount, identical: identicalCount } : { added: addedCount, ...(removedCount && { "moved to the trash": removedCount }) };
  const duplicateNote = modeSelect.value === "append" && identicalCount ? ` The table has ${formatNumber(identicalCount)} of them already.` : "";
  getElementById("plan").firstChild.textContent = `Rows: ${formatCounts(counts)}.${duplicateNote}`;
  suggestionButton.hidden = !suggestedKey || !shouldSkipIdentical || Boolean(keySelect.value);
  suggestionButton.textContent = `Suggested: update by ${suggestedKey}`;
  suggestionButton.onclick = () => {
    keySelect.value = suggestedKey;
    loadPreview();
  };
}

async function loadPreview() {
  const requestId = ++latestRequestId;
  if (keySelect) keySelect.disabled = keySelect.parentElement.hidden = Boolean(modeSelect.value);
  showProgress("Reading the file…");
  const preview = await postForm("preview/").catch((error) => ({ problems: [{ detail: error.message }] }));
  if (requestId !== latestRequestId) return;
  showProgress("");
  showProblems(preview.problems);
  showPlan(preview);
  getElementById("import-options").hidden = false;
  getElementById("preview").hidden = getElementById("notes").hidden = submitButton.hidden = !preview.columns;
  submitButton.disabled = preview.problems.length > 0;
  if (preview.columns) renderPreview(preview);
  if (!preview.columns || /^(?!ascii|utf)/.test(preview.encoding ?? "utf")) getElementById("encoding").parentElement.hidden = false;
  if (preview.extra_rows) getElementById("every_row").parentElement.hidden = false;
}

fileInput.onchange = () => {
  const [selectedFile] = fileInput.files;
  submitButton.hidden = getElementById("preview").hidden = getElementById("plan").hidden = true;
  if (!selectedFile) return;
  columnTypes = {};
  for (const control of form.querySelectorAll("[data-reloads-preview]")) control.value = "";
  getElementById("file-name").textContent = selectedFile.name;
  if (nameInput) nameInput.value = selectedFile.name.replace(/\.\w+$/, "");
  if (selectedFile.size > Number(form.dataset.maxBytes)) showProblems([{ detail: form.dataset.limitsMessage }]);
  else loadPreview();
};

form.addEventListener("change", ({ target }) => {
  // A different sheet, header row or encoding can change the column names.
  if (["sheet", "header_row", "encoding"].includes(target.name)) columnTypes = {};
  if ("reloadsPreview" in target.dataset) loadPreview();
});

document.addEventListener("progress", ({ detail: { done: doneCount, total: totalCount } }) => {
  if (progress.hidden || !totalCount) return;
  progress.value = doneCount / totalCount;
  getElementById("import-status").textContent = `${formatNumber(doneCount)} of ${formatNumber(totalCount)} rows`;
});

form.onsubmit = async (event) => {
  event.preventDefault();
  showProgress("Reading the file…");
  try {
    const { id, import_id: importId, imported: importCounts } = await postForm("");
    const { unchanged: identicalCount, removed: removedCount, ...writeCounts } = importCounts;
    const counts = Object.entries({ ...writeCounts, identical: identicalCount, "moved to the trash": removedCount }).filter(([, count]) => count);
    const undoAction = { path: `${form.dataset.path}${importId}/undo/`, redirectUrl: form.dataset.successUrl.replace("{id}/", keySelect ? `${id}/` : "") };
    showToastOnNextPage(`Rows: ${formatCounts(Object.fromEntries(counts)) || "none"}.`, null, undoAction);
    location.assign(form.dataset.successUrl.replace("{id}", id));
  } catch (error) {
    showProgress("");
    showProblems([{ detail: error.message }]);
  }
};
