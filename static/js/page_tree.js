// The tree of pages. The URL lists the expanded pages, so a live update and the Back button keep them.

import { registerActions } from "./actions.js";
import { refreshRegions } from "./live.js";

const getToggle = (node) => node.querySelector(":scope > .tree-row > button");
const getLink = (node) => node?.querySelector("a");

function setExpanded(node, isExpanded) {
  const url = new URL(location);
  const { pageId } = node.dataset;
  const otherIds = url.searchParams.getAll("expanded").filter((id) => id !== pageId);
  const ids = isExpanded ? [...otherIds, pageId] : otherIds;
  url.searchParams.delete("expanded");
  for (const id of ids.slice(-node.closest("[data-max-expanded]").dataset.maxExpanded)) url.searchParams.append("expanded", id);
  history.replaceState(null, "", url);
  refreshRegions("page");
}

registerActions({ "toggle-subpages": (button) => setExpanded(button.closest("li"), button.ariaExpanded !== "true") });

document.addEventListener("keydown", (event) => {
  const node = event.target.closest?.(".tree li");
  if (!node || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const nodes = [...node.closest(".tree").querySelectorAll("li")];
  const index = nodes.indexOf(node);
  const isExpanded = getToggle(node)?.ariaExpanded === "true";
  const focusNode = (target) => getLink(target)?.focus();
  const handleKey = {
    ArrowDown: () => focusNode(nodes[index + 1]),
    ArrowUp: () => focusNode(nodes[index - 1]),
    Home: () => focusNode(nodes[0]),
    End: () => focusNode(nodes.at(-1)),
    ArrowRight: () => (isExpanded ? focusNode(nodes[index + 1]) : getToggle(node) && setExpanded(node, true)),
    ArrowLeft: () => (isExpanded ? setExpanded(node, false) : focusNode(node.parentElement.closest("li"))),
  }[event.key];
  if (!handleKey) return;
  event.preventDefault();
  handleKey();
});
