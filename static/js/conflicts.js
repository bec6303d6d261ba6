// Version conflicts: when a stale save is rejected, the user chooses between the two versions.

import { callApi, createElement } from "./http.js";

const dialog = document.getElementById("conflict-dialog");
const FIELD_LABELS = { body: "Text", project_id: "Project", onnie_md: "Context" };

function formatValue(value) {
  const formatColumn = ({ name, type, options }) => `${name} (${type}${type === "select" && options?.length ? `: ${options.join(", ")}` : ""})`;
  if (Array.isArray(value)) return value.map(formatColumn).join("\n");
  return String(value ?? "");
}

/** Resolves to "mine", "theirs", or "" if the user goes back to editing. */
export function chooseVersion({ detail, current: savedItem, yours: localItem }) {
  const [savedFields, localFields] = localItem.values ? [savedItem.values, localItem.values] : [savedItem, localItem];
  const sections = Object.keys(localFields)
    .filter((name) => localItem.values || name !== "version")
    .flatMap((name) =>
      [["as it is saved now", savedFields], ["yours", localFields]].map(([versionLabel, fields]) => {
        const label = localItem.values ? name : FIELD_LABELS[name] ?? name[0].toUpperCase() + name.slice(1);
        return createElement("section", {}, createElement("h3", {}, `${label}, ${versionLabel}`), createElement("pre", {}, formatValue(fields[name])));
      }),
    );
  dialog.querySelector("h2").textContent = detail;
  dialog.querySelector(".version-comparison").replaceChildren(...sections);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

/** Returns the stored object, whichever version was chosen, or null if the user goes back to editing. */
export async function saveWithConflictDialog(method, path, fields) {
  try {
    return await callApi(method, path, fields);
  } catch (error) {
    const { current: savedItem } = error.data ?? {};
    if (!savedItem) throw error;
    const choice = await chooseVersion(error.data);
    if (choice === "mine") return saveWithConflictDialog(method, path, { ...fields, version: savedItem.version });
    return choice ? savedItem : null;
  }
}
