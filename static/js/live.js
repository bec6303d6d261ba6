// Live updates. A region lists the kinds of object that it shows in `data-live`, and is refetched
// when the workspace's WebSocket reports a change to one of them.

import { fetchPartial, workspaceId } from "./http.js";
import { ReconnectingSocket } from "./socket.js";

const THROTTLE_MS = 250;
const staleRegionIds = new Set();
let refreshPromise = null;

const findRegions = (kind) =>
  [...document.querySelectorAll("[data-live]")].filter((region) => !kind || region.dataset.live.split(" ").includes(kind));

/** Refreshes the regions that show `kind`, or all by default. A region is deferred while it has `data-busy`. */
export function refreshRegions(kind) {
  for (const region of findRegions(kind)) staleRegionIds.add(region.id);
  return (refreshPromise ??= fetchStaleRegions().finally(() => (refreshPromise = null)));
}

async function fetchStaleRegions() {
  while (staleRegionIds.size) {
    const idleRegions = document.hidden ? [] : [...staleRegionIds].map((id) => document.getElementById(id)).filter(isIdle);
    const requestsByUrl = {};
    for (const region of idleRegions) staleRegionIds.delete(region.id);
    for (const region of idleRegions) {
      const url = region.dataset.refreshUrl ?? location.href;
      const fragment = await (requestsByUrl[url] ??= fetchPartial(url).catch(() => null));
      if (!isIdle(region)) staleRegionIds.add(region.id);
      else if (fragment) replaceRegion(region, fragment.getElementById(region.id));
    }
    await new Promise((resolve) => setTimeout(resolve, THROTTLE_MS));
  }
}

const isIdle = (region) => !region.matches("[data-busy], :has([data-busy])");

const renderedHtmlById = new Map(findRegions().map((region) => [region.id, region.outerHTML]));

/** Preserves focus, checkbox state and scroll position. */
function replaceRegion(region, newRegion) {
  if (renderedHtmlById.get(region.id) === newRegion.outerHTML && !("touched" in region.dataset)) return;
  renderedHtmlById.set(region.id, newRegion.outerHTML);
  const savedStates = [region, ...region.querySelectorAll("[id]")]
    .map(({ id, checked, scrollTop, scrollLeft }) => ({ id, checked, scrollTop, scrollLeft }))
    .filter((state) => state.checked || state.scrollTop || state.scrollLeft);
  const focusedId = region.contains(document.activeElement) && document.activeElement.id;
  region.replaceWith(newRegion);
  for (const { id, ...state } of savedStates) Object.assign(document.getElementById(id) ?? {}, state);
  if (focusedId) document.getElementById(focusedId)?.focus({ preventScroll: true });
  document.dispatchEvent(new Event("refreshed"));
}

/** Handles the user gaining or losing access. If the page itself is now hidden, `fetchPartial` reloads it. */
async function refreshAfterAccessChange() {
  refreshRegions();
  const fragment = await fetchPartial(location.href).catch(() => null);
  if (!fragment) return;
  for (const select of document.querySelectorAll("select[name^=project]")) {
    const newOptions = [...(fragment.querySelector(`select[name=${select.name}]`)?.options ?? [])];
    const [selectedOption] = select.selectedOptions;
    const newSelectedOption = newOptions.find((option) => option.value === selectedOption.value);
    // Keep a lost project's id selected, so that saving fails instead of publishing to the workspace.
    selectedOption.text = newSelectedOption?.text ?? "Unavailable project";
    select.replaceChildren(...newOptions.map((option) => (option === newSelectedOption ? selectedOption : option)), ...(newSelectedOption ? [] : [selectedOption]));
    selectedOption.selected = true;
  }
  if (!fragment.querySelector("[data-project]")) document.querySelector("[data-project]")?.remove();
}

let hasConnected = false;

new ReconnectingSocket(() => `/ws/workspaces/${workspaceId}/`, {
  onFrame(frame) {
    if (frame.kind === "access") refreshAfterAccessChange();
    else if (frame.type === "changed") refreshRegions(frame.kind);
    else document.dispatchEvent(new CustomEvent(frame.type, { detail: frame }));
  },
  // Notifications may have been missed while disconnected.
  onConnectionChange(isConnected) {
    if (isConnected) hasConnected ? refreshAfterAccessChange() : refreshRegions();
    hasConnected ||= isConnected;
  },
});
