import { registerActions } from "./actions.js";

async function copyText(button, text) {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(text);
  } else {
    // The Clipboard API is unavailable over plain HTTP, which is common on private networks.
    const setClipboardData = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", setClipboardData, { once: true });
    document.execCommand("copy");
  }
  if (button.textContent === "Copied") return;
  const labelNodes = [...button.childNodes];
  button.textContent = "Copied";
  setTimeout(() => button.replaceChildren(...labelNodes), 1500);
}

registerActions({ copy: (button) => copyText(button, button.dataset.text) });

document.addEventListener("click", ({ target }) => {
  if (target.matches(".copy-code")) {
    copyText(target, target.closest(".code").querySelector("code").textContent.replace(/\n$/, ""));
  }
});
