// Autocomplete for @ in a <textarea data-mentions>. The attribute selects the inserted format: "mention" or "reference".

import { Listbox } from "./listbox.js";
import { createElement, workspaceId } from "./http.js";

const popover = document.getElementById("suggestions");
const listbox = new Listbox(popover);
const MENTION_PATTERN = /(?<![\p{L}\p{N}@])@((?:[^\s@][^\n@]{0,60})?)$/u;
let textarea;
let completedPrefix = null; // The text through the last inserted mention, which triggers no more suggestions.

const getTextBeforeCaret = () => textarea.value.slice(0, textarea.selectionStart);
const getQuery = () => getTextBeforeCaret().slice(-70).match(MENTION_PATTERN)?.[1];
const getMentionStart = () => textarea.selectionStart - getQuery().length - 1;

function closeSuggestions() {
  listbox.cancelLoad();
  popover.hidePopover();
}

/** Positions the popover at the @, whose coordinates are measured in a mirror of the textarea. */
function positionSuggestions() {
  const marker = createElement("span", {}, "@");
  const mirrorElement = createElement("div", {}, textarea.value.slice(0, getMentionStart()), marker);
  const { font, padding, lineHeight } = getComputedStyle(textarea);
  const bounds = textarea.getBoundingClientRect();
  const positionStyle = { position: "fixed", left: `${bounds.left}px`, top: `${bounds.top - textarea.scrollTop}px`, width: `${textarea.clientWidth}px` };
  Object.assign(mirrorElement.style, { font, padding, lineHeight, whiteSpace: "pre-wrap", overflowWrap: "break-word" }, positionStyle);
  document.body.append(mirrorElement);
  const { left, top, bottom } = marker.getBoundingClientRect();
  mirrorElement.remove();
  popover.showPopover();
  const shouldOpenAbove = bottom + popover.offsetHeight + 12 > innerHeight;
  popover.style.left = `${Math.max(8, Math.min(left, innerWidth - popover.offsetWidth - 8))}px`;
  popover.style.top = `${shouldOpenAbove ? Math.max(0, top - popover.offsetHeight - 12) : bottom}px`;
}

function insertMention(option) {
  const [startIndex, text] = [getMentionStart(), `${option.dataset[textarea.dataset.mentions]} `];
  completedPrefix = textarea.value.slice(0, startIndex) + text;
  textarea.setRangeText(text, startIndex, textarea.selectionStart, "end");
  textarea.dispatchEvent(new Event("input", { bubbles: true }));
}

document.addEventListener("input", async ({ target }) => {
  if (!target.dataset?.mentions) return;
  textarea = target;
  if (getQuery() === undefined || (completedPrefix?.length > getMentionStart() && getTextBeforeCaret().startsWith(completedPrefix))) return closeSuggestions();
  const textareaWorkspaceId = textarea.closest("[data-workspace]")?.dataset.workspace ?? workspaceId;
  if (!(await listbox.loadOptions(`/w/${textareaWorkspaceId}/mentions/?q=${encodeURIComponent(getQuery().toWellFormed())}`, textarea))) return;
  listbox.selectedOption && getQuery() !== undefined ? positionSuggestions() : closeSuggestions();
});

// Capture phase, so that the open popover handles keys before the composer does.
document.addEventListener(
  "keydown",
  (event) => {
    if (event.target !== textarea || event.isComposing) return;
    if (!popover.matches(":popover-open")) return event.key === "Enter" && closeSuggestions();
    if (getQuery() === undefined) return closeSuggestions();
    if (event.key === "Escape") closeSuggestions();
    else if (event.key === "Enter" || event.key === "Tab") insertMention(listbox.selectedOption);
    else if (!listbox.handleArrowKey(event)) return;
    event.preventDefault();
    event.stopPropagation();
  },
  true,
);

popover.addEventListener("pointerdown", (event) => event.preventDefault()); // Keeps the focus in the textarea.
popover.addEventListener("click", ({ target }) => target.closest("[role=option]") && insertMention(target.closest("[role=option]")));
document.addEventListener("focusout", ({ target }) => target === textarea && closeSuggestions());
