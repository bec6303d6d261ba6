// The page's shared modal dialog. If `onConfirm` throws, it stays open and shows the error.

const dialog = document.getElementById("dialog");
const form = dialog.querySelector("form");
const [detailElement, errorElement] = form.querySelectorAll("p");
const { answer: input, option: checkbox, cancel: cancelButton, confirm: confirmButton } = form.elements;

cancelButton.onclick = () => dialog.close();

/** With `value`, prompts for a line of text. Without it, confirms a destructive action. `optionLabel` adds a checkbox. */
export function openDialog({ title, detail = "", value, optionLabel, button, onConfirm, onClose = null }) {
  const isDestructive = value === undefined;
  form.querySelector("h2").textContent = title;
  detailElement.textContent = detail;
  detailElement.hidden = !detail;
  errorElement.textContent = "";
  input.value = value ?? "";
  input.disabled = input.parentElement.hidden = isDestructive;
  checkbox.checked = false;
  checkbox.parentElement.hidden = !optionLabel;
  checkbox.nextElementSibling.textContent = optionLabel;
  dialog.onclose = onClose;
  confirmButton.textContent = button;
  confirmButton.classList.toggle("danger", isDestructive);
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      await onConfirm(input.value, checkbox.checked);
      dialog.close();
    } catch (error) {
      errorElement.textContent = error.message;
    }
  };
  dialog.showModal();
  input.select();
}
