// A button names its action in `data-action`, so server-rendered HTML needs no listeners of its own.

const actionHandlers = new Map();

export function registerActions(handlers) {
  for (const [name, handler] of Object.entries(handlers)) actionHandlers.set(name, handler);
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-action]");
  if (button) actionHandlers.get(button.dataset.action)(button);
});
