// Confirms a move or a change of visibility that gives people access or takes it from them.

import { openDialog } from "./dialog.js";
import { callApi } from "./http.js";

const MAX_LISTED_NAMES = 12;
const listFormat = new Intl.ListFormat("en");

function formatNames(readers) {
  const names = readers.slice(0, MAX_LISTED_NAMES).map((reader) => reader.name);
  const omittedCount = readers.length - names.length;
  return listFormat.format(omittedCount ? [...names, `${omittedCount} more`] : names);
}

function describeChange({ gaining: gainingReaders, losing: losingReaders, subpage_count: subpageCount }) {
  const sentences = [];
  if (gainingReaders.length) sentences.push(`${formatNames(gainingReaders)} will gain access, including to its history, comments and trash.`);
  if (losingReaders.length) sentences.push(`${formatNames(losingReaders)} will lose access, and any assignments, schedules and notices in it.`);
  if (sentences.length && subpageCount) sentences.push(`This also applies to its ${subpageCount === 1 ? "subpage" : `${subpageCount.toLocaleString("en")} subpages`}.`);
  return sentences.join(" ");
}

/** Resolves to false if PATCHing `fields` at `path` would change who has access, and the user cancels. */
export async function confirmAccessChange(method, path, fields) {
  const name = fields.parent_id ? "parent_id" : ["visibility", "project_id"].find((fieldName) => fieldName in fields);
  // A memory has a `scope`, and no preview: its form already names the audience.
  if (method !== "PATCH" || !name || "scope" in fields) return true;
  const detail = describeChange(await callApi("GET", `${path}access-preview/?${name}=${fields[name] ?? ""}`));
  if (!detail && name !== "visibility") return true;
  const [title, button] = {
    private: ["Make this project private?", "Make private"],
    workspace: ["Make this project visible to the workspace?", "Make visible"],
  }[fields.visibility] ?? ["Move it, and change who can see it?", "Move"];
  return new Promise((resolve) =>
    openDialog({ title, detail: detail || "No current member gains or loses access.", button, onConfirm: () => resolve(true), onClose: () => resolve(false) }),
  );
}
