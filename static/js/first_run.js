// The first-run page. It never reloads, so input survives a validation error.

import { sendRequest } from "./http.js";

const findElement = (selector) => document.querySelector(selector);
const form = findElement("#first-run");
const fields = form.elements;
const POLL_INTERVAL_MS = 400;

let currentAttempt = null; // The test or submission in progress. Changing the model cancels it.

class ValidationError extends Error {
  constructor(errors) {
    super(Object.values(errors).flat().join(" "));
    this.errors = errors;
  }
}

async function fetchJson(path, options) {
  const response = await sendRequest(path, options);
  if (response.ok) return response.json();
  if (response.status === 404) throw new Error("This link has been used. Log in to continue.");
  const { errors } = await response.json().catch(() => ({}));
  throw errors ? new ValidationError(errors) : new Error(`Onnie answered with error ${response.status}.`);
}

const postForm = (path) => fetchJson(path, { method: "POST", body: new URLSearchParams(new FormData(form)) });

// Status and error messages

function showStatus(text = "", kind = "", fraction = null) {
  findElement("#outcome").hidden = !text;
  if (findElement("#check-result").textContent !== text) findElement("#check-result").textContent = text;
  findElement("#check-result").className = `notice ${kind}`;
  findElement("progress").hidden = fraction === null;
  findElement("progress").value = fraction ?? 0;
  findElement("#chat-only").hidden = kind !== "warning";
}

function setFieldError(input, message = "") {
  const errorElement = document.getElementById(`${input.id}_error`);
  if (!errorElement) return;
  errorElement.textContent = message;
  input.setAttribute("aria-errormessage", errorElement.id);
  input.ariaInvalid = Boolean(message);
}

function showError(error) {
  const invalidInputs = [...fields].filter((input) => error.errors?.[input.name]);
  if (!invalidInputs.length) return showStatus(error.message, "error");
  showStatus();
  for (const input of invalidInputs) {
    setFieldError(input, error.errors[input.name].join(" "));
    input.closest("details")?.setAttribute("open", "");
  }
  invalidInputs[0].focus();
}

// Testing and finishing

function setAttempt(attempt) {
  currentAttempt = attempt;
  // `disabled` would drop the keyboard focus. Finish can supersede a running test or download.
  findElement("#test").ariaDisabled = Boolean(attempt);
  findElement("#finish").ariaDisabled = attempt?.button === findElement("#finish");
}

async function runAttempt(button, operation) {
  if (button.ariaDisabled === "true") return;
  const attempt = { button };
  const isCurrent = () => currentAttempt === attempt;
  setAttempt(attempt);
  for (const input of fields) setFieldError(input);
  try {
    await operation(isCurrent);
  } catch (error) {
    if (isCurrent()) showError(error);
  }
  if (isCurrent()) setAttempt(null);
}

async function pollLocalModel(isCurrent) {
  while (true) {
    const { state, detail, fraction } = await fetchJson("local/");
    if (!isCurrent()) return;
    if (state === "ready") return showStatus(detail, "success");
    if (!state || state === "failed") throw new Error(detail ?? "The local model was removed.");
    showStatus(detail, "busy", fraction);
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
  }
}

async function submitForm(path, isCurrent) {
  const shouldTestModel = !findElement("#test").hidden;
  showStatus(shouldTestModel ? "Testing the model with a tool call…" : "Creating the workspace…", "busy");
  const result = await postForm(path);
  if (result.next) {
    location.replace(result.next);
    return new Promise(() => {}); // Never resolves, so the form stays busy until the page unloads.
  }
  if (result.pending) await pollLocalModel(isCurrent);
  if (!isCurrent()) return;
  if (result.pending) return submitForm(path, isCurrent);
  showStatus(result.verdict, result.calls_tools ? "success" : "warning");
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  runAttempt(findElement("#finish"), (isCurrent) => submitForm("finish/", isCurrent));
});
findElement("#test").addEventListener("click", () => {
  runAttempt(findElement("#test"), (isCurrent) => submitForm("test/", isCurrent));
});
form.addEventListener("input", (event) => setFieldError(event.target));

findElement("#model").addEventListener("input", () => {
  setAttempt(null);
  fields.chat_only.checked = false;
  showStatus();
});

// The endpoint's models

let listedEndpoint = null; // The endpoint that the model list was fetched from.

function renderModelList(names, note = "", hasFailed = false) {
  findElement("#model-options").replaceChildren(...names.map((name) => new Option("", name)));
  findElement("#model-list-status").textContent = note;
  findElement("#model-list-status").classList.toggle("failed", hasFailed);
}

/** Runs when a model field gets the focus, so the API key is never sent to a partially typed URL. */
async function listModels({ target }) {
  if (!target.list) return;
  const endpoint = [fields.provider, fields.base_url, fields.api_key].map((field) => field.value).join("\n");
  if (endpoint === listedEndpoint) return;
  listedEndpoint = endpoint;
  renderModelList([], "Looking for models…");
  try {
    const { models } = await postForm("models/");
    if (endpoint !== listedEndpoint) return;
    const countLabel = models.length === 1 ? "1 model" : `${models.length} models`;
    renderModelList(models, models.length ? `${countLabel} to choose from.` : "None are listed. Type a name.");
    const isFocusedAndEmpty = target === document.activeElement && !target.value;
    if (isFocusedAndEmpty && navigator.userActivation.isActive) target.showPicker();
  } catch (error) {
    if (endpoint !== listedEndpoint) return;
    listedEndpoint = null;
    renderModelList([], error.message, true);
  }
}

// The provider

const valuesByProvider = new Map(); // Keeps one provider's API key from being sent to another.
let provider = null;

function showProviderFields() {
  const inputs = [...findElement("#endpoint").querySelectorAll("input")];
  valuesByProvider.set(provider, inputs.map((input) => input.value));
  provider = findElement("[name=provider]:checked");
  inputs.forEach((input, index) => {
    const preset = input === fields.base_url ? provider.dataset.url : "";
    input.value = valuesByProvider.get(provider)?.[index] ?? preset ?? "";
    setFieldError(input);
  });
  listedEndpoint = null;
  renderModelList([]);
  const visibleGroups = provider.dataset.visibleGroups.split(" ");
  for (const section of form.querySelectorAll("[data-groups]")) {
    section.hidden = !section.dataset.groups.split(" ").some((group) => visibleGroups.includes(group));
  }
}

if (fields.provider) {
  findElement("[role=radiogroup]").addEventListener("change", showProviderFields);
  findElement("#endpoint").addEventListener("focusin", listModels);
  showProviderFields();
  if ("started" in provider.dataset) runAttempt(findElement("#test"), pollLocalModel);
}
