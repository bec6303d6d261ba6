// Uploads a ZIP archive with progress, which `fetch` cannot report.

import { getCsrfToken } from "./http.js";
import { refreshRegions } from "./live.js";

const POLL_INTERVAL_MS = 5000;

// The workspace's socket reports progress, but not that a job failed after its worker was lost.
setInterval(() => document.querySelector("[data-running]") && refreshRegions("archive"), POLL_INTERVAL_MS);

function uploadArchive(form, progress) {
  const { promise, resolve, reject } = Promise.withResolvers();
  const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
  request.open("POST", `/api/v1/${form.dataset.path}`);
  request.setRequestHeader("X-CSRFToken", getCsrfToken());
  request.upload.onprogress = ({ loaded, total }) => (progress.value = loaded / total);
  request.onerror = () => reject(new Error("Onnie cannot be reached. Check your connection and try again."));
  request.onload = () => {
    if (request.status === 201) resolve();
    else reject(new Error(Object.values(request.response ?? {}).flat().join(" ") || `Onnie answered with error ${request.status}. Try again.`));
  };
  request.send(new FormData(form));
  return promise;
}

function initializeForm(form) {
  const { file: fileInput, start: startButton } = form.elements;
  const [fileName, progress, errorElement] = ["#file-name", "progress", "[role=alert]"].map((selector) => form.querySelector(selector));
  const placeholder = fileName.textContent;
  const showFileName = () => (fileName.textContent = fileInput.files[0]?.name ?? placeholder);
  fileInput.addEventListener("change", showFileName);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    errorElement.textContent = "";
    [startButton.disabled, progress.hidden, progress.value] = [true, false, 0];
    try {
      if (fileInput.files[0].size > form.dataset.maxBytes) throw new Error(form.dataset.limitsMessage);
      await uploadArchive(form, progress);
      fileInput.value = "";
      showFileName();
      refreshRegions("archive");
    } catch (error) {
      errorElement.textContent = error.message;
    }
    [startButton.disabled, progress.hidden] = [false, true];
  });
}

document.querySelectorAll("#archive-upload").forEach(initializeForm);
