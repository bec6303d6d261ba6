// Shows a citation's passage on hover, on keyboard focus and on the first tap.

import { parseHtml, sendRequest } from "./http.js";
import { fetchPassageText } from "./passages.js";

const SHOW_DELAY_MS = 120;
const HIDE_DELAY_MS = 250; // Long enough to move the pointer into the preview.
const preview = document.getElementById("citation-preview");
const [previewLink, previewText] = preview.children;
let currentCitation = null;
let timeoutId;
let shouldPreviewOnClick = false;

const findCitation = (element) => element?.closest?.("a.citation");
const stripMarkup = (text) => text.replace(/!?\[([^\]\n]*)\]\([^)\s]*\)/g, "$1").replace(/^#{1,6} |\*\*(?=\S)(.+?)\*\*/gm, "$1");

/** In a chat, the text is what the model was given. Elsewhere it is read with the viewer's own access. */
async function loadText(citation) {
  if (citation.dataset.passageText) return citation.dataset.passageText;
  const passageId = new URLSearchParams(citation.search).get("passage");
  if (!passageId) return parseHtml(await (await sendRequest(citation.href)).text()).getElementById("passage").textContent;
  return (await fetchPassageText(passageId)) ?? "This passage has changed or was removed.";
}

async function showPreview(citation) {
  hidePreview();
  currentCitation = citation;
  const text = await loadText(citation).catch(() => "The passage could not be loaded.");
  if (currentCitation !== citation || !citation.isConnected) return;
  Object.assign(previewLink, { href: citation.href, textContent: `Open ${citation.textContent}` });
  previewText.textContent = stripMarkup(text);
  citation.style.anchorName = "--citation";
  citation.setAttribute("aria-describedby", previewText.id);
  preview.showPopover({ source: citation });
  previewText.scrollTop = 0;
}

function hidePreview() {
  clearTimeout(timeoutId);
  currentCitation?.style.removeProperty("anchor-name");
  currentCitation?.removeAttribute("aria-describedby");
  currentCitation = null;
  preview.togglePopover(false);
}

function schedulePreview(element) {
  const citation = findCitation(element);
  clearTimeout(timeoutId);
  if (preview.contains(element) || (citation ?? null) === currentCitation) return;
  timeoutId = citation ? setTimeout(showPreview, SHOW_DELAY_MS, citation) : setTimeout(hidePreview, HIDE_DELAY_MS);
}

document.addEventListener("pointerover", ({ target, pointerType }) => pointerType === "touch" || schedulePreview(target));
document.addEventListener("focusin", ({ target }) => target.matches(":focus-visible") && schedulePreview(target));
document.addEventListener("keydown", ({ key }) => key === "Escape" && hidePreview());

document.addEventListener("pointerdown", ({ target, pointerType }) => {
  const citation = findCitation(target);
  shouldPreviewOnClick = pointerType === "touch" && citation !== currentCitation;
  if (!citation && !preview.contains(target)) hidePreview();
});

document.addEventListener("click", (event) => {
  const citation = findCitation(event.target);
  if (citation && shouldPreviewOnClick) {
    event.preventDefault();
    showPreview(citation);
  }
  shouldPreviewOnClick = false;
});
