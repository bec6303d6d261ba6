// Forms and buttons that write through the REST API: data-api="METHOD path".
// On success the page navigates to `data-success-url`, with {id} taken from the response, or else refreshes.

import { confirmAccessChange } from "./access.js";
import { openDialog } from "./dialog.js";
import { buildUploadBody, callApi } from "./http.js";
import { refreshRegions } from "./live.js";
import { saveWithConflictDialog } from "./conflicts.js";
import { showErrorToast, showToast, showToastOnNextPage } from "./toast.js";

const TRASHED_MESSAGE = "Moved to the trash.";
const dirtyForms = new Set();

/** Converts "user:ID" or "bot:ID" to API fields. */
export function parseAssignee(value, prefix = "assignee_") {
  const [kind, id] = value.split(":");
  return { [`${prefix}user_id`]: kind === "user" ? id : null, [`${prefix}bot_id`]: kind === "bot" ? id : null };
}

/** Converts "user", "workspace" or "project:ID" to a memory's API fields. */
function parseAudience(value) {
  const [scope, projectId = null] = value.split(":");
  return { scope, project_id: projectId };
}

/** Parses "Name: value" lines into an object. */
const parsePairs = (text) => Object.fromEntries(text.split("\n").filter((line) => line.trim()).map((line) => [...line.split(/:(.*)/, 2), ""].map((part) => part.trim())));

function serializeControls(controls) {
  const fields = {};
  for (const { name, value, dataset } of controls) {
    if ("list" in dataset) fields[name] = [value];
    else if ("keyValueLines" in dataset) fields[name] = parsePairs(value);
    else if (name === "assignee") Object.assign(fields, parseAssignee(value));
    else if (name === "owner") Object.assign(fields, parseAssignee(value, ""));
    else if (name === "audience") Object.assign(fields, parseAudience(value));
    else if (name) fields[name] = value || (/_(id|date)$/.test(name) ? null : "");
  }
  return fields;
}

const isEdited = (control) =>
  control.options
    ? control.selectedIndex !== Math.max(0, [...control.options].findIndex((option) => option.defaultSelected))
    : control.value !== control.defaultValue;

export function handleSuccess({ successUrl, trashedId }, result) {
  if (trashedId) (successUrl ? showToastOnNextPage : showToast)(TRASHED_MESSAGE, trashedId);
  successUrl ? location.assign(successUrl.replace("{id}", result.id)) : refreshRegions();
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.api) return dirtyForms.delete(form);
  event.preventDefault();
  if ("saving" in form.dataset) return;
  const [method, path] = form.dataset.api.split(" ");
  // Unedited fields are omitted, so they cannot overwrite another user's change.
  const fields = serializeControls([...form.elements].filter((control) => method === "POST" || isEdited(control)));
  form.dispatchEvent(new CustomEvent("collect", { detail: fields }));
  const errorElement = form.querySelector("[role=alert]");
  form.dataset.saving = "";
  try {
    if (!(await confirmAccessChange(method, path, fields))) return;
    const result = await saveWithConflictDialog(method, path, { ...fields, version: form.dataset.version });
    if (!result) return;
    dirtyForms.delete(form);
    if (!form.dataset.successUrl) form.reset();
    if (errorElement) errorElement.textContent = "";
    handleSuccess(form.dataset, result);
    // Block a duplicate submission until the navigation completes.
    if (form.dataset.successUrl) await new Promise((resolve) => addEventListener("pagehide", resolve));
  } catch (error) {
    if (!errorElement) return showErrorToast(error);
    errorElement.textContent = error.message;
    errorElement.scrollIntoView({ block: "nearest" });
  } finally {
    delete form.dataset.saving;
  }
});

async function sendAction({ dataset }, fields = JSON.parse(dataset.body ?? "{}")) {
  const request = [...dataset.api.split(" "), fields];
  if (await confirmAccessChange(...request)) handleSuccess(dataset, await callApi(...request));
}

const pendingRequests = new Set();

/** Ignores a click while the same request is pending. A live refresh may replace `button` meanwhile. */
async function sendActionOnce(button) {
  const requestKey = `${button.dataset.api} ${button.dataset.body}`;
  if (pendingRequests.has(requestKey)) return;
  pendingRequests.add(requestKey);
  await sendAction(button).finally(() => pendingRequests.delete(requestKey));
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-api]");
  if (!button) return;
  const { promptTitle, value = "", optionLabel, optionBody, confirm: confirmTitle, detail } = button.dataset;
  const sendName = (name, hasOption) => sendAction(button, { name, ...(hasOption && JSON.parse(optionBody)) });
  if (promptTitle) openDialog({ title: promptTitle, value, optionLabel, button: button.dataset.confirmLabel, onConfirm: sendName });
  else if (confirmTitle) openDialog({ title: confirmTitle, detail, button: button.textContent, onConfirm: () => sendAction(button) });
  else sendActionOnce(button).catch(showErrorToast);
});

async function autosaveControl(control) {
  const { form } = control;
  // An incomplete date has the value "", which would clear the stored one.
  if (control.validity.badInput) return showToast("The date is incomplete or invalid, so it was not saved.");
  form.dataset.touched = "";
  const request = [...form.dataset.api.split(" "), serializeControls([control])];
  try {
    if (await confirmAccessChange(...request)) await callApi(...request);
  } catch (error) {
    showErrorToast(error);
  }
  refreshRegions();
}

async function uploadFiles(input) {
  const [{ dataset }, files] = [input, [...input.files]];
  input.value = "";
  const messages = [];
  for (const file of files) {
    try {
      const result = await callApi("POST", dataset.uploadPath, buildUploadBody(file, JSON.parse(dataset.body ?? "{}")));
      if (result.warning) messages.push(`${result.name}: ${result.warning}`);
      handleSuccess(dataset, result);
    } catch (error) {
      messages.push(error.message); // The remaining files are still uploaded.
    }
    if (messages.length) showToast(messages.join(" "));
  }
}

document.addEventListener("change", ({ target }) => {
  if (target.dataset.uploadPath) uploadFiles(target);
  else if (target.closest("[data-autosave]") && !("busy" in target.dataset)) autosaveControl(target);
});

// A date input fires `change` for every typed digit, so it is saved on blur instead.
document.addEventListener("keydown", ({ target, key }) => {
  if (!target.matches("[data-autosave] [type=date]")) return;
  if (key === "Enter") target.blur();
  else if (key !== "Tab") target.dataset.busy = "";
});
document.addEventListener("focusout", ({ target }) => {
  if (!target.matches?.("[data-autosave] [data-busy]")) return;
  delete target.dataset.busy;
  autosaveControl(target);
});

document.addEventListener("input", ({ target }) => target.closest("[data-warn-unsaved]") && dirtyForms.add(target.form));
addEventListener("beforeunload", (event) => {
  if ([...dirtyForms].some((form) => [...form.elements].some((control) => "defaultValue" in control && isEdited(control)))) {
    event.preventDefault();
  }
});

const sendAutomaticActions = () => document.querySelectorAll("[data-send-on-load]").forEach((trigger) => sendAction(trigger).catch(showErrorToast));
document.addEventListener("refreshed", sendAutomaticActions);
sendAutomaticActions();
