// Attachments for the next message, from the file input, a drop or a paste. Each is uploaded immediately.

import { buildUploadBody, callApi, createElement } from "../http.js";
import { showError, updateControls } from "./composer.js";

const attachmentList = document.getElementById("attachments");
const chat = document.getElementById("chat");
let uploadQueue = Promise.resolve();
let ensureChat;

export const getAttachmentNames = () => [...attachmentList.querySelectorAll("[data-file] .truncate")].map((name) => name.textContent);
export const waitForUploads = () => uploadQueue;

export function clearAttachments() {
  attachmentList.querySelectorAll("[data-file]").forEach((attachmentElement) => attachmentElement.remove());
  updateAttachmentState();
}

/** Shows what could not be read of the attached files. */
function updateAttachmentState() {
  const warnings = [...attachmentList.querySelectorAll("[data-file]")].map(({ dataset }) => dataset.warning);
  document.getElementById("attachment-warnings").textContent = warnings.filter(Boolean).join(" ");
  updateControls();
}

/** `factory` creates the chat if it does not exist yet. */
export function setChatFactory(factory) {
  ensureChat = factory;
}

function attachFile(file) {
  const attachmentElement = document.getElementById("attachment").content.firstElementChild.cloneNode(true);
  attachmentElement.querySelector(".truncate").textContent = file.name;
  attachmentElement.prepend(createElement("span", { className: "spinner" }));
  attachmentList.append(attachmentElement);
  uploadQueue = uploadQueue.then(async () => {
    try {
      const body = buildUploadBody(file);
      await ensureChat();
      const { id, name, warning } = await callApi("POST", `chats/${chat.dataset.id}/files/`, body);
      Object.assign(attachmentElement.dataset, { file: id, warning: warning && `${name}: ${warning}` });
      attachmentElement.firstChild.remove();
    } catch (error) {
      attachmentElement.remove();
      showError(error);
    }
    updateAttachmentState();
  });
}

function handleFiles(event, files) {
  if (!files.length) return;
  event.preventDefault();
  showError(null);
  [...files].forEach(attachFile);
}

attachmentList.addEventListener("click", async ({ target }) => {
  const attachmentElement = target.closest("button")?.closest("[data-file]");
  if (!attachmentElement) return;
  await callApi("DELETE", `chats/${chat.dataset.id}/files/${attachmentElement.dataset.file}/`).then(() => attachmentElement.remove(), showError);
  updateAttachmentState();
});

document.getElementById("attach").addEventListener("change", (event) => {
  handleFiles(event, event.target.files);
  event.target.value = "";
});
// Copying cells or text from an office application also puts an image of them on the clipboard.
chat.addEventListener("paste", (event) => event.clipboardData.types.includes("text/html") && event.clipboardData.getData("text/plain") || handleFiles(event, event.clipboardData.files));
chat.addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  chat.classList.add("drag-over");
});
chat.addEventListener("dragleave", () => chat.classList.remove("drag-over"));
chat.addEventListener("drop", (event) => {
  chat.classList.remove("drag-over");
  handleFiles(event, event.dataTransfer.files);
});
