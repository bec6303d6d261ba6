// The form that edits a table's columns.

import { registerActions } from "./actions.js";

const columnList = document.getElementById("columns");

registerActions({
  "add-column"() {
    columnList.append(document.getElementById("blank-column").content.cloneNode(true));
    columnList.lastElementChild.querySelector("input").focus();
  },
  "move-column-up"(button) {
    const listItem = button.closest("li");
    listItem.previousElementSibling?.before(listItem);
    button.focus();
  },
  "toggle-column"(button) {
    const listItem = button.closest("li");
    listItem.dataset.key ? listItem.classList.toggle("removed") : listItem.remove();
  },
});

function readColumn(listItem) {
  const [name, type, options] = [...listItem.querySelectorAll("[data-field]")].map((control) => control.value);
  return { key: listItem.dataset.key, name, type, options: options.split("\n").filter((option) => option.trim()) };
}

const readColumns = () => [...columnList.querySelectorAll("li:not(.removed)")].map(readColumn);
const initialColumnsJson = JSON.stringify(readColumns());
const form = columnList.closest("form");

form.addEventListener("collect", ({ detail: fields }) => {
  if (!form.dataset.version || JSON.stringify(readColumns()) !== initialColumnsJson) fields.columns = readColumns();
});
