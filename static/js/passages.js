// Opens a page at the passage that its URL names. A file's passage is marked by the server. Any
// other is Markdown, so it is located among the rendered words and highlighted with no DOM change.

import { workspaceId } from "./http.js";
import { showErrorToast, showToast } from "./toast.js";

const SHINGLE_WORDS = 3;
const MIN_CHAT_COVERAGE = 0.8;
// Some scripts put no spaces between words, so each of their characters counts as one.
const WORD_PATTERN = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]|[[\p{L}\p{N}\p{M}]--[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]]+/gv;
// Link destinations, list numbers, check boxes and code languages are not rendered as text.
const MARKUP_PATTERN = /\]\([^)\s]*\)|^\s*\d+[.)] |\[[xX]\] |^```.*/gm;

/** Resolves to the text of a passage, or to null if it was edited or deleted. */
export async function fetchPassageText(passageId) {
  const response = await fetch(`/api/v1/workspaces/${workspaceId}/passages/${encodeURIComponent(passageId)}/`);
  if (response.status === 404) return null;
  if (!response.ok) throw new Error("The passage could not be loaded.");
  return (await response.json()).text;
}

function* iterateRenderedWords(containers) {
  for (const container of containers) {
    const walker = document.createTreeWalker(container, NodeFilter.SHOW_TEXT);
    for (let node; (node = walker.nextNode()); ) {
      if (node.parentElement.closest(".code-header")) continue;
      for (const match of node.data.matchAll(WORD_PATTERN)) yield { node, index: match.index, text: match[0] };
    }
  }
}

const buildShingles = (words, size) => words.slice(size - 1).map((_, index) => words.slice(index, index + size).join(" "));

/** Returns the shortest run of `pageWords` that best covers `passageWords`, and the covered fraction. */
function findBestWindow(pageWords, passageWords) {
  const size = Math.min(SHINGLE_WORDS, passageWords.length);
  const expectedCounts = new Map();
  for (const shingle of buildShingles(passageWords, size)) expectedCounts.set(shingle, (expectedCounts.get(shingle) ?? 0) + 1);
  const shingles = buildShingles(pageWords, size);
  const windowCounts = new Map();
  const isRedundant = (shingle) => windowCounts.get(shingle) > (expectedCounts.get(shingle) ?? 0);
  let [startIndex, score, bestWindow] = [0, 0, { score: 0 }];
  for (const [endIndex, shingle] of shingles.entries()) {
    windowCounts.set(shingle, (windowCounts.get(shingle) ?? 0) + 1);
    if (!isRedundant(shingle)) score++;
    while (startIndex <= endIndex && (isRedundant(shingles[startIndex]) || endIndex - startIndex > 1.5 * passageWords.length)) {
      const firstShingle = shingles[startIndex++];
      if (!isRedundant(firstShingle)) score--;
      windowCounts.set(firstShingle, windowCounts.get(firstShingle) - 1);
    }
    const length = endIndex - startIndex;
    if (score > bestWindow.score || (score && score === bestWindow.score && length < bestWindow.length)) bestWindow = { score, startIndex, length };
  }
  return { startIndex: bestWindow.startIndex, endIndex: bestWindow.startIndex + bestWindow.length + size - 1, coverage: bestWindow.score / (passageWords.length - size + 1) };
}

const isCommentLink = () => location.hash.startsWith("#comment-");
const findLinkedComment = () => (isCommentLink() ? document.getElementById(location.hash.slice(1)) : null);
const findTextContainers = () => (findLinkedComment() ?? document.getElementById("main")).querySelectorAll(".prose, .user-message");

/** Returns the highlighted range, or null if less than `minCoverage` of `passageWords` is rendered. */
function highlightPassage(passageWords, minCoverage = 0) {
  CSS.highlights.delete("passage");
  const words = [...iterateRenderedWords(findTextContainers())];
  const match = findBestWindow(words.map((word) => word.text), passageWords);
  if (match.coverage <= minCoverage) return null;
  const [firstWord, lastWord] = [words[match.startIndex], words[match.endIndex]];
  const range = new Range();
  range.setStart(firstWord.node, firstWord.index);
  range.setEnd(lastWord.node, lastWord.index + lastWord.text.length);
  CSS.highlights.set("passage", new Highlight(range));
  return range;
}

/** Loads a chat's earlier turns until one of them contains the passage. */
async function loadTurnsUntilPassage(passageWords) {
  for (let button; (button = document.querySelector(".load-earlier")) && !highlightPassage(passageWords, MIN_CHAT_COVERAGE); ) {
    await (await import("./chat/thread.js")).loadEarlierTurns(button);
    // The chat scrolls to its end when it grows, which would undo the scroll to the passage.
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  }
}

async function openPassage() {
  const earlierActivityLink = document.getElementById("earlier-activity");
  if (isCommentLink() && !findLinkedComment() && earlierActivityLink) {
    const url = new URL(location.href);
    url.searchParams.set("length", new URL(earlierActivityLink.href).searchParams.get("length"));
    return location.replace(url);
  }
  if (document.querySelector(".viewer")) return document.getElementById("passage")?.scrollIntoView({ block: "nearest" });
  const passageId = new URLSearchParams(location.search).get("passage");
  if (!passageId || !findTextContainers().length) return;
  const passageText = await fetchPassageText(passageId);
  if (passageText === null) return showToast("The passage that this link points to has changed or was removed.");
  const passageWords = passageText.replace(MARKUP_PATTERN, " ").match(WORD_PATTERN);
  if (!passageWords) return;
  await loadTurnsUntilPassage(passageWords);
  const range = highlightPassage(passageWords);
  const scroller = document.querySelector("#main .scroller");
  if (range) scroller.scrollTop += range.getBoundingClientRect().top - scroller.getBoundingClientRect().top - scroller.clientHeight / 4;
  // A live update replaces the nodes of the range.
  document.addEventListener("refreshed", () => highlightPassage(passageWords));
}

openPassage().catch(showErrorToast);
