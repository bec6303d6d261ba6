// The chat page. It writes through the REST API, and refetches when the WebSocket reports a change.

import { registerActions } from "../actions.js";
import { notifyChatsChanged } from "../app.js";
import { openDialog } from "../dialog.js";
import { callApi } from "../http.js";
import { ReconnectingSocket } from "../socket.js";
import * as attachments from "./attachments.js";
import * as composer from "./composer.js";
import { scrollToEnd } from "./scroll.js";
import * as thread from "./thread.js";

// A connection can drop without a close event. During a turn, poll after this long without a frame.
const IDLE_TIMEOUT_MS = 5000;
const chat = document.getElementById("chat").dataset;
const botSelect = document.getElementById("bot");
const scopeElement = document.getElementById("scope");
let socket;
let lastReceivedSeq = 0;
let lastReceivedAt = Date.now();
let unsavedSettingCount = 0;

// Synchronisation

let updateQueue = Promise.resolve();
let queuedUpdate = null;

/** Runs one request at a time, with at most one more queued. */
function scheduleUpdate() {
  queuedUpdate ??= updateQueue.then(async () => {
    queuedUpdate = null;
    const wasRunning = thread.getState().running;
    await thread.fetchChanges(chat.id);
    composer.showState(thread.getState());
    if (!unsavedSettingCount) composer.showSettings(thread.getState());
    if (wasRunning !== thread.getState().running || !isInSidebar()) notifyChatsChanged();
  });
  updateQueue = queuedUpdate.catch(() => {});
  return updateQueue;
}

const isInSidebar = () => document.querySelector(`[data-chat="${chat.id}"]`);
const hasUnrenderedEvents = () => lastReceivedSeq > Number(thread.getState().seq);

function connectSocket() {
  lastReceivedSeq = Number(thread.getState().seq);
  let connectionCount = 0;
  socket = new ReconnectingSocket(() => `/ws/chats/${chat.id}/?after=${lastReceivedSeq}&format=html`, {
    onFrame(frame) {
      lastReceivedSeq = frame.seq ?? lastReceivedSeq;
      lastReceivedAt = Date.now();
      if (frame.type === "preview") thread.showPreview(frame);
      else if (frame.type === "settings_changed") scheduleUpdate();
      else updateQueue.then(() => hasUnrenderedEvents() && scheduleUpdate());
    },
    onConnectionChange(isConnected) {
      document.getElementById("offline").hidden = isConnected;
      // While disconnected, the chat may have been deleted, the session expired or a setting changed.
      if (!isConnected || connectionCount++) scheduleUpdate();
    },
  });
  document.body.addEventListener("chat-closing", () => socket.close());
}

setInterval(async () => {
  if (!socket || !(hasUnrenderedEvents() || (thread.getState().running && Date.now() - lastReceivedAt > IDLE_TIMEOUT_MS))) return;
  await scheduleUpdate();
  if (lastReceivedSeq < Number(thread.getState().seq) && Date.now() - lastReceivedAt > IDLE_TIMEOUT_MS) socket.connect();
}, IDLE_TIMEOUT_MS);

// Sending

let sendQueue = Promise.resolve();
let unconfirmedMessage = null;

/** Sends messages in order. An unconfirmed message keeps its `client_id`, so a retry is idempotent. */
function sendMessage(message) {
  const isIdle = !thread.getState().running && !("awaitsInput" in thread.getState());
  const pendingMessage = isIdle ? thread.showPendingMessage(message.content) : null;
  scrollToEnd();
  const request = sendQueue.then(async () => {
    await attachments.waitForUploads();
    await ensureChat();
    if (!message.content.trim()) message.content = attachments.getAttachmentNames().join(", ");
    if (unconfirmedMessage?.content !== message.content) unconfirmedMessage = { ...message, client_id: generateClientId() };
    await callApi("POST", `chats/${chat.id}/messages/`, { ...unconfirmedMessage, variant: message.variant });
    unconfirmedMessage = null;
    attachments.clearAttachments();
    botSelect.disabled = true;
    history.replaceState(null, "", `/chats/${chat.id}/`);
    scheduleUpdate().then(() => pendingMessage?.remove());
  });
  sendQueue = request.catch(() => pendingMessage?.remove());
  return request;
}

let createPromise = null;
const ensureChat = () => chat.id || (createPromise ??= createChat().finally(() => (createPromise = null)));
attachments.setChatFactory(ensureChat);

async function createChat() {
  const fields = { bot_id: botSelect.value, ...composer.getSettings(), project_id: scopeElement.firstElementChild?.dataset.project };
  chat.id = (await callApi("POST", `workspaces/${chat.workspace}/chats/`, fields)).id;
  connectSocket();
}

// crypto.randomUUID is unavailable over plain HTTP.
const generateClientId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

async function postExecutionAction(executionId, action, fields = {}) {
  await callApi("POST", `executions/${executionId}/${action}/`, fields);
  scrollToEnd();
  await scheduleUpdate();
}

composer.setSubmitHandler((message, editedExecutionId) => (editedExecutionId ? postExecutionAction(editedExecutionId, "edit", message) : sendMessage(message)));

// Buttons

/** Sends only `changes`, in order with the messages. After a failure the stored settings show again. */
function saveSettings(changes) {
  unsavedSettingCount++;
  const request = sendQueue.then(async () => {
    try {
      await createPromise;
      if (chat.id) await callApi("PATCH", `chats/${chat.id}/`, changes);
    } finally {
      unsavedSettingCount--;
      if (chat.id) scheduleUpdate();
    }
  });
  sendQueue = request.catch(() => composer.showSettings(thread.getState()));
  return request;
}

const findExecutionElement = (button) => button.closest("[data-execution]");
const getExecutionId = (button) => findExecutionElement(button)?.dataset.execution ?? thread.getState().running;
const getMessageText = (button) => findExecutionElement(button).querySelector(".user-message").dataset.text;

/** Asks the server, because the chat's project may have been trashed or published since the page loaded. */
async function describeSaveAudience() {
  const project = await callApi("GET", `chats/${chat.id}/`)
    .then(({ project_id: id }) => id && callApi("GET", `workspaces/${chat.workspace}/projects/${id}/`))
    .catch(() => null);
  return project?.visibility === "private" ? `Only the members of “${project.name}”` : "The whole team";
}

/** Disables the control while `handler` runs, and shows any error above the composer. */
const wrapAction = (handler) => async (control) => {
  composer.showError(null);
  control.disabled = true;
  try {
    await handler(control);
    await updateQueue;
  } catch (error) {
    composer.showError(error);
  } finally {
    control.disabled = false;
  }
};

registerActions({
  "send-text": wrapAction((button) => sendMessage({ content: button.dataset.text })),
  stop: wrapAction((button) => postExecutionAction(getExecutionId(button), "stop")),
  decide: wrapAction((button) => postExecutionAction(getExecutionId(button), button.dataset.decision, { call_id: button.dataset.call, always: "alwaysAllow" in button.dataset })),
  retry: wrapAction((button) => postExecutionAction(getExecutionId(button), "retry")),
  upgrade: wrapAction(async (button) => {
    await saveSettings({ tier: button.dataset.tier });
    await postExecutionAction(getExecutionId(button), "retry", { variant: button.dataset.variant });
  }),
  withdraw: wrapAction(async (button) => {
    await postExecutionAction(getExecutionId(button), "stop");
    composer.restoreText(getMessageText(button));
  }),
  undo: wrapAction(async (button) => {
    const changePath = button.dataset.change ? `changes/${button.dataset.change}/` : "";
    const path = `executions/${getExecutionId(button)}/${changePath}undo/`;
    const postUndo = (fields) => callApi("POST", path, fields).then(scheduleUpdate);
    try {
      await postUndo();
    } catch (error) {
      if (!error.data?.can_remove_text) throw error;
      const detail = `${error.message} You can keep the later changes, and remove only the bot’s text from it and from its history. This cannot be undone.`;
      openDialog({ title: "Remove the bot’s text?", detail, button: "Remove text", onConfirm: () => postUndo({ remove_text: true }) });
    }
  }),
  "review-lesson": wrapAction(async ({ dataset }) => {
    await callApi("POST", `chats/${chat.id}/learned/${dataset.memory}/`, { verdict: dataset.verdict });
    await scheduleUpdate();
  }),
  share: wrapAction(async ({ dataset }) => {
    await callApi("POST", `chats/${chat.id}/files/${dataset.file}/share/`);
    await scheduleUpdate();
  }),
  async save(button) {
    const { seq, title: value = "" } = button.dataset;
    async function savePage(title) {
      const page = await callApi("POST", `executions/${getExecutionId(button)}/save/`, { title, seq });
      location.assign(`/w/${chat.workspace}/pages/${page.id}/`);
    }
    openDialog({ title: "Name the new page", detail: `${await describeSaveAudience()} will see it. The chat stays private.`, value, button: "Save", onConfirm: savePage });
  },
  "clear-scope": wrapAction(async () => {
    if (chat.id) await callApi("PATCH", `chats/${chat.id}/`, { project_id: null });
    scopeElement.replaceChildren();
  }),
  edit: (button) => composer.startEdit(getExecutionId(button), getMessageText(button)),
  "cancel-edit": composer.endEdit,
  "show-earlier": wrapAction(thread.loadEarlierTurns),
});

document.getElementById("settings").addEventListener("change", ({ target: { name } }) => {
  saveSettings({ [name]: composer.getSettings()[name] }).catch(composer.showError);
});
botSelect.addEventListener("change", () => saveSettings({ bot_id: botSelect.value }).catch(composer.showError));
document.body.addEventListener("chat-renamed", () => chat.id && scheduleUpdate());

composer.showState(thread.getState());
scrollToEnd();
if (chat.id) connectSocket();
