// Reading and updating the grid's DOM. A live refresh replaces it, so other modules keep ids, not elements.

export const getGrid = () => document.getElementById("grid");
export const isReadOnly = () => getGrid().querySelector("table").ariaReadOnly === "true";
export const getRecordPath = (recordId) => `${getGrid().dataset.records}${recordId}/`;
export const isCell = (target) => target.matches?.("#grid td") ?? false;

const getHeaders = () => [...getGrid().querySelectorAll("th[data-key]")];
const getRow = (recordId) => getGrid().querySelector(`tr[data-id="${recordId}"]`);

function readColumn({ cellIndex, dataset: { key, name, type, options } }) {
  return { cellIndex, key, name, type, options: options.split("\n").filter(Boolean) };
}

export const getColumn = (cell) => readColumn(getHeaders()[cell.cellIndex - 1]);

/** Returns undefined if the column was removed. */
export function findColumn(columnKey) {
  const header = getHeaders().find(({ dataset }) => dataset.key === columnKey);
  return header && readColumn(header);
}

/** Returns undefined if the cell is not on this page. */
export const findCell = ({ recordId, columnKey }) => getRow(recordId)?.cells[findColumn(columnKey)?.cellIndex];

/** Returns `cell` itself at the edge of the grid. */
export function getNeighbour(cell, [rowOffset, columnOffset]) {
  const row = cell.closest("tbody").rows[cell.parentElement.sectionRowIndex + rowOffset];
  const neighbour = row?.cells[cell.cellIndex + columnOffset];
  return neighbour?.matches("td") ? neighbour : cell;
}

/** Line breaks are normalised as the HTML parser does it. */
export const formatValue = (value) => String(value ?? "").replace(/\r\n?/g, "\n");

export function isSameValue({ type }, firstText, secondText) {
  return firstText === secondText || (type === "number" && Boolean(firstText && secondText) && Number(firstText) === Number(secondText));
}

/** The stored value, which differs from the displayed one while the cell has a draft. */
export const getSavedText = (cell) => cell.dataset.savedText ?? cell.firstElementChild.textContent;

/** Displays `draft`, or without one the stored value. An open editor stays. */
export function renderCell(cell, draft) {
  cell.dataset.savedText = getSavedText(cell);
  const text = draft?.text ?? cell.dataset.savedText;
  if (cell.firstElementChild.textContent !== text) cell.firstElementChild.textContent = text;
  cell.classList.toggle("on", cell.matches(".checkbox") && text === "true");
  cell.classList.toggle("unsaved", Boolean(draft?.error));
  getGrid().dataset.touched = "";
}

/** Updates all cells with the version, since the version asserts that the user has seen them. */
export function renderRecord(record, getDraft) {
  const row = getRow(record.id);
  if (!row) return;
  row.dataset.version = record.version;
  for (const { cellIndex, key, name } of getHeaders().map(readColumn)) {
    if (!Object.hasOwn(record.values, name)) continue;
    row.cells[cellIndex].dataset.savedText = formatValue(record.values[name]);
    renderCell(row.cells[cellIndex], getDraft({ recordId: record.id, columnKey: key }));
  }
}
