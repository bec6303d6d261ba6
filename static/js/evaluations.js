// Shows the progress of an evaluation, and converts the form's choice of cases to API fields.

import { refreshRegions } from "./live.js";

const POLL_INTERVAL_MS = 1000;

setInterval(() => document.querySelector("[data-running]") && refreshRegions("evaluation"), POLL_INTERVAL_MS);

function initializeForm(form) {
  const { category: categorySelect, cases: casesInput, bot_id: botInput } = form.elements;
  // Comparing two runs needs the same cases twice.
  const storageKey = `evaluation-cases:${botInput.value}`;
  casesInput.value = sessionStorage.getItem(storageKey) ?? casesInput.value;
  form.addEventListener("collect", ({ detail: fields }) => {
    if (categorySelect.value === "own") return sessionStorage.setItem(storageKey, fields.cases);
    delete fields.cases;
    fields.categories = categorySelect.value ? [categorySelect.value] : [];
  });
}

document.querySelectorAll("#evaluation-form").forEach(initializeForm);
