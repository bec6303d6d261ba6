// The Markdown editor: preview, token count and keyboard shortcuts.

import { registerActions } from "./actions.js";
import { fetchPartial, getCsrfToken, workspaceId } from "./http.js";
import { showErrorToast } from "./toast.js";

const BYTES_PER_TOKEN = 4; // Matches the server's estimate.

function setPreviewMode(editor, isPreview) {
  const [writeButton, previewButton] = editor.querySelectorAll("[aria-pressed]");
  writeButton.ariaPressed = !isPreview;
  previewButton.ariaPressed = isPreview;
  editor.querySelector("textarea").hidden = isPreview;
  editor.querySelector(".prose").hidden = !isPreview;
}

registerActions({
  write(button) {
    setPreviewMode(button.closest(".editor"), false);
    button.closest(".editor").querySelector("textarea").focus();
  },
  async preview(button) {
    const editor = button.closest(".editor");
    const editorWorkspaceId = editor.closest("[data-workspace]")?.dataset.workspace ?? workspaceId;
    const options = { method: "POST", headers: { "X-CSRFToken": getCsrfToken() }, body: editor.querySelector("textarea").value };
    try {
      editor.querySelector(".prose").replaceChildren(await fetchPartial(`/w/${editorWorkspaceId}/preview/`, options));
      setPreviewMode(editor, true);
    } catch (error) {
      showErrorToast(error);
    }
  },
});

for (const editor of document.querySelectorAll(".editor")) {
  const textarea = editor.querySelector("textarea");
  const counter = editor.querySelector("[data-tokens]");
  const updateTokenCount = () => {
    const tokenCount = Math.ceil(new Blob([textarea.value]).size / BYTES_PER_TOKEN);
    counter.textContent = `≈ ${tokenCount.toLocaleString("en")} token${tokenCount === 1 ? "" : "s"}`;
  };
  if (counter) updateTokenCount();
  if (counter) textarea.addEventListener("input", updateTokenCount);
  textarea.form.addEventListener("reset", () => setPreviewMode(editor, false));
  textarea.form.addEventListener("keydown", (event) => {
    if (!(event.ctrlKey || event.metaKey) || !["Enter", "s"].includes(event.key)) return;
    event.preventDefault();
    textarea.form.requestSubmit();
  });
}
