// The message thread. The server renders stored turns; only the reply
// that is still streaming is assembled here.

import { fetchPartial, parseHtml } from "../http.js";

// Stable blocks are grouped, so that layout skips a full group instead of visiting each block.
const MAX_GROUP_BLOCKS = 32;
const MAX_GROUP_CHARACTERS = 4000;
const getElementById = (id) => document.getElementById(id);
const turnList = getElementById("turns");
const liveReplies = getElementById("live");

export const getState = () => getElementById("queue").dataset;

export function showPreview({ since: startSeq, first: isFirst, settled: stableHtml, rest: tailHtml }) {
  if (startSeq < Number(getState().lastReplyEndSeq)) return;
  let reply = liveReplies.querySelector(`[data-start-seq="${startSeq}"]`);
  if (!reply) {
    reply = parseHtml('<div class="reply prose"><div></div></div>').firstChild;
    reply.dataset.startSeq = startSeq;
    liveReplies.append(reply);
  }
  const tailElement = reply.lastChild;
  while (isFirst && tailElement.previousSibling) tailElement.previousSibling.remove();
  if (stableHtml) {
    // No group starts with a heading or <hr>, whose margin could not collapse with the previous one.
    const group = tailElement.previousSibling;
    const isFull = group?.childElementCount >= MAX_GROUP_BLOCKS || group?.textContent.length >= MAX_GROUP_CHARACTERS;
    if (!group || (isFull && !stableHtml.startsWith("<h"))) tailElement.before(document.createElement("div"));
    tailElement.previousSibling.append(parseHtml(stableHtml));
  }
  patchChildren(tailElement, parseHtml(tailHtml));
}

/** Reuses unchanged nodes, so that a long list or table is not laid out again. */
function patchChildren(target, source) {
  const [oldNodes, newNodes] = [[...target.childNodes], [...source.childNodes]];
  let reusedCount = 0;
  while (reusedCount < oldNodes.length && reusedCount < newNodes.length && patchNode(oldNodes[reusedCount], newNodes[reusedCount])) reusedCount++;
  for (const oldNode of oldNodes.slice(reusedCount)) oldNode.remove();
  for (const newNode of newNodes.slice(reusedCount)) target.append(newNode);
}

function patchNode(oldNode, newNode) {
  if (oldNode.isEqualNode(newNode)) return true;
  if (oldNode instanceof Text && newNode.nodeValue?.startsWith(oldNode.data)) oldNode.appendData(newNode.data.slice(oldNode.length));
  else if (oldNode.cloneNode().isEqualNode(newNode.cloneNode())) patchChildren(oldNode, newNode);
  else return false;
  return true;
}

/** Renders a message optimistically. `fetchChanges` replaces it with the stored turn. */
export function showPendingMessage(text) {
  const pendingMessage = parseHtml('<article class="turn sending"><div class="turn-prompt"><div class="user-message">').firstChild;
  pendingMessage.querySelector(".user-message").textContent = text;
  turnList.append(pendingMessage);
  return pendingMessage;
}

export async function fetchChanges(chatId) {
  const fragment = await fetchPartial(`/chats/${chatId}/changes/?after=${getState().seq}`);
  const changedTurns = fragment.getElementById("turns");
  for (const id of changedTurns.dataset.removed.split(" ")) getElementById(`turn-${id}`)?.remove();
  for (const turn of [...changedTurns.children]) {
    // An undo in another tab can change a turn that is older than the loaded ones.
    if (!getElementById(turn.id) && turn.dataset.position < Number(turnList.querySelector("[data-position]")?.dataset.position)) continue;
    const oldElement = getElementById(turn.id) ?? turnList.querySelector(".sending");
    oldElement ? oldElement.replaceWith(turn) : turnList.append(turn);
  }

  const queueElement = fragment.getElementById("queue");
  const lastReplyEndSeq = Math.max(queueElement.dataset.lastReplyEndSeq, getState().lastReplyEndSeq);
  queueElement.dataset.lastReplyEndSeq = lastReplyEndSeq;
  getElementById("queue").replaceWith(queueElement);
  for (const reply of [...liveReplies.children]) if (reply.dataset.startSeq < lastReplyEndSeq) reply.remove();

  // These elements are updated in place: one is an ARIA live region, and one may be open.
  for (const id of ["run-status", "chat-title", "scope", "stats-button", "stats"]) {
    const [oldElement, newElement] = [getElementById(id), fragment.getElementById(id)];
    if (oldElement.innerHTML !== newElement.innerHTML) oldElement.replaceChildren(...newElement.childNodes);
  }
  document.title = `${getElementById("chat-title").textContent || "New chat"} · Onnie`;
}

export async function loadEarlierTurns(button) {
  const fragment = await fetchPartial(button.dataset.url);
  const [scroller, anchor] = [getElementById("scroller"), button.nextElementSibling];
  const anchorTop = anchor.getBoundingClientRect().top;
  button.replaceWith(fragment);
  scroller.scrollTop += anchor.getBoundingClientRect().top - anchorTop;
}
