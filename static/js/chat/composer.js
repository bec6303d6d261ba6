// The message composer: draft, keyboard shortcuts and settings.

import { tabStorage } from "../storage.js";

const form = document.getElementById("composer");
const errorElement = document.getElementById("composer-error");
const editBanner = document.getElementById("editing");
const { content, high: highCheckbox, tier, send: sendButton, stop: stopButton, off_record: offRecordCheckbox } = form.elements;
const coarsePointerQuery = matchMedia("(pointer: coarse)");
let isRunning = false;
let activeEdit = null; // The execution whose message is being edited, and the draft to restore afterwards.

const hasFiles = () => !activeEdit && form.querySelector("#attachments > *");
const getDraftKey = () => `draft:${location.pathname}`;

export function updateControls() {
  const isEmpty = !content.value.trim() && !hasFiles();
  stopButton.hidden = !isRunning;
  sendButton.hidden = isRunning && isEmpty;
  sendButton.disabled = isEmpty;
  document.getElementById("tier-name").textContent = tier.value === "pro" ? "Pro" : "Fast";
  document.getElementById("off-record").hidden = !offRecordCheckbox.checked;
  for (const slotElement of document.querySelectorAll("[data-slot]")) {
    slotElement.hidden = slotElement.dataset.slot !== `${tier.value}-${highCheckbox.checked ? "high" : "standard"}`;
  }
}

function saveDraft() {
  if (!activeEdit) tabStorage.setItem(getDraftKey(), content.value);
}

function setText(text) {
  content.value = text;
  saveDraft();
  updateControls();
}

export function showError(error) {
  errorElement.textContent = error?.message ?? "";
}

export function showState(state) {
  isRunning = "running" in state;
  content.placeholder =
    "awaitsInput" in state ? "Type your answer…" : isRunning ? "Queue a follow-up…" : "Write a message…";
  updateControls();
}

export const getSettings = () => ({ tier: tier.value, off_record: offRecordCheckbox.checked });

/** `state` has the chat's stored settings, which another tab may have changed. */
export function showSettings(state) {
  tier.value = state.tier;
  offRecordCheckbox.checked = "offRecord" in state;
  updateControls();
}

/** Prepends `text` to anything that was typed since it was submitted. */
export function restoreText(text) {
  setText([text, content.value].filter(Boolean).join("\n\n"));
  content.focus();
}

export function startEdit(executionId, text) {
  activeEdit = { executionId, draft: activeEdit?.draft ?? content.value };
  editBanner.hidden = false;
  setText(text);
  content.focus();
}

export function endEdit() {
  const { draft } = activeEdit;
  activeEdit = null;
  editBanner.hidden = true;
  setText(draft);
  content.focus();
}

/** Calls `handler` with the message on submit. If it throws, the input is restored. */
export function setSubmitHandler(handler) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    const message = { content: content.value, variant: highCheckbox.checked ? "high" : undefined };
    const editedExecutionId = activeEdit?.executionId;
    const maxLength = Number(form.dataset.limit);
    if (!message.content.trim() && !hasFiles()) return;
    if (message.content.length > maxLength && [...message.content].length > maxLength) {
      const formattedLimit = maxLength.toLocaleString("en");
      return showError({ message: `A message can have at most ${formattedLimit} characters.` });
    }
    showError(null);
    highCheckbox.checked = false;
    editedExecutionId ? endEdit() : setText("");
    content.focus();
    try {
      await handler(message, editedExecutionId);
    } catch (error) {
      highCheckbox.checked = message.variant === "high";
      editedExecutionId ? startEdit(editedExecutionId, message.content) : restoreText(message.content);
      showError(error);
    }
  };
}

content.addEventListener("keydown", (event) => {
  // Safari ends a composition just before this event, and marks the key with code 229 instead.
  if (event.isComposing || event.keyCode === 229) return;
  if (event.key === "Enter" && !event.shiftKey && !coarsePointerQuery.matches) {
    event.preventDefault();
    form.requestSubmit();
  } else if (event.key === "Escape" && !document.querySelector(":popover-open")) {
    if (activeEdit) endEdit();
    else if (isRunning) stopButton.click();
  } else if (event.key === "ArrowUp" && !content.value) {
    document.querySelector(".turn:last-child [data-action=edit]")?.click();
  }
});

form.addEventListener("input", () => {
  saveDraft();
  updateControls();
});

content.value ||= tabStorage.getItem(getDraftKey()) ?? "";
