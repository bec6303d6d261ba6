// Entry point for every workspace page: the sidebar, search, forms, confirmations and timestamps.

import { registerActions } from "./actions.js";
import "./citations.js";
import "./clipboard.js";
import { openDialog } from "./dialog.js";
import "./forms.js";
import { callApi } from "./http.js";
import "./mentions.js";
import "./passages.js";
import "./search.js";
import "./time_zone.js";

const dispatchBodyEvent = (name) => document.body.dispatchEvent(new Event(name));
export const notifyChatsChanged = () => dispatchBodyEvent("chats-changed");

function getChatInfo(button) {
  const listItem = button.closest("[data-chat]");
  const link = listItem.querySelector("a");
  return {
    path: `chats/${listItem.dataset.chat}/`,
    title: link.textContent.trim(),
    isOpen: link.pathname === location.pathname,
  };
}

registerActions({
  "rename-chat"(button) {
    const chat = getChatInfo(button);
    async function onConfirm(title) {
      await callApi("PATCH", chat.path, { title });
      dispatchBodyEvent("chat-renamed");
      notifyChatsChanged();
    }
    openDialog({ title: "Rename this chat", value: chat.title, button: "Rename", onConfirm });
  },

  "delete-chat"(button) {
    const chat = getChatInfo(button);
    const newChatUrl = document.getElementById("new-chat").href;
    async function onConfirm() {
      if (chat.isOpen) dispatchBodyEvent("chat-closing");
      await callApi("DELETE", chat.path);
      chat.isOpen ? location.replace(newChatUrl) : notifyChatsChanged();
    }
    const detail = `“${chat.title}” and its messages will be permanently deleted.`;
    openDialog({ title: "Delete this chat?", detail, button: "Delete", onConfirm });
  },
});

// <button data-confirm="Remove Ada?" data-detail="…"> requires confirmation before it submits its form.
document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-confirm]:not([data-api])");
  if (!button) return;
  event.preventDefault();
  const { confirm: title, detail } = button.dataset;
  openDialog({ title, detail, button: button.textContent, onConfirm: () => button.form.requestSubmit(button) });
});

// <select data-submit-on-change> submits its form on change.
document.addEventListener("change", ({ target }) => {
  if ("submitOnChange" in target.dataset) target.form.requestSubmit();
});

// After the session expires, a request for a partial is redirected to the full login page.
document.addEventListener("htmx:beforeSwap", (event) => {
  if (new URL(event.detail.xhr.responseURL).pathname !== "/login/") return;
  event.preventDefault();
  location.reload();
});

let chatListScrollTop = 0;
const getChatList = () => document.getElementById("chat-list");
document.addEventListener("htmx:beforeSwap", () => (chatListScrollTop = getChatList().scrollTop));
document.addEventListener("htmx:afterSwap", () => (getChatList().scrollTop = chatListScrollTop));
