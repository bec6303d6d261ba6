// A table's page: its filter form, and the grid, whose modules are in grid/.

import { getGrid, isReadOnly } from "./grid/cells.js";
import { reconcileDrafts } from "./grid/drafts.js";
import "./grid/input.js";
import { resumeEditing } from "./grid/unsaved.js";

const filterForm = document.getElementById("filter");
const [columnSelect, operatorSelect, valueInput] = filterForm.querySelectorAll(".input");
function updateFilterControls() {
  const type = columnSelect.selectedOptions[0]?.dataset.type;
  operatorSelect.value = type === "text" ? "contains" : "eq";
  valueInput.type = type === "date" ? "date" : "text";
  valueInput.placeholder = type === "checkbox" ? "yes or no" : "Value";
}
columnSelect.onchange = updateFilterControls;
updateFilterControls();

const makeFirstCellTabbable = () => getGrid().querySelector("td")?.setAttribute("tabindex", "0");
document.addEventListener("refreshed", makeFirstCellTabbable);
document.addEventListener("refreshed", reconcileDrafts);
makeFirstCellTabbable();
getGrid().querySelector(".highlighted td")?.focus();
if (!isReadOnly()) resumeEditing();
