// HTTP and DOM helpers. A failed request throws an Error with a user-facing message.

export const workspaceId = document.querySelector("[data-workspace]")?.dataset.workspace;
export const getCsrfToken = () => document.querySelector("[name=csrfmiddlewaretoken]")?.value ?? "";

export async function sendRequest(url, options) {
  try {
    return await fetch(url, options);
  } catch {
    throw new Error("Onnie cannot be reached. Check your connection and try again.");
  }
}

export async function callApi(method, path, body) {
  const isJson = !(body instanceof FormData);
  const response = await sendRequest(`/api/v1/${path}`, {
    method,
    keepalive: method === "PATCH" && JSON.stringify(body).length < 1000, // Survives page unload.
    headers: { "X-CSRFToken": getCsrfToken(), ...(isJson && { "Content-Type": "application/json" }) },
    body: isJson ? body && JSON.stringify(body) : body,
  });
  const data = await response.json().catch(() => ({}));
  if (response.ok) return data;
  if (response.status === 401) throw new Error("You are logged out. Reload the page to log in.");
  if (response.status === 404) throw new Error("This is no longer there. If it was deleted, the trash can restore it.");
  const message = data.detail ?? flattenErrors(data).join(" ");
  throw Object.assign(new Error(message || `Onnie answered with error ${response.status}. Try again.`), { data });
}

const MAX_FILE_MB = 50;

/** Returns the FormData for an upload. Throws if `file` exceeds MAX_FILE_MB. */
export function buildUploadBody(file, fields = {}) {
  if (file.size > MAX_FILE_MB * 2 ** 20) throw new Error(`${file.name}: A file can be at most ${MAX_FILE_MB} MB.`);
  const body = new FormData();
  for (const [name, value] of Object.entries({ ...fields, file })) if (value) body.set(name, value);
  return body;
}

const flattenErrors = (errors) => (typeof errors === "string" ? [errors] : Object.values(errors).flatMap(flattenErrors));

/** Strings in `children` become text nodes and are not parsed as HTML. */
export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function parseHtml(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

/** Fetches a server-rendered partial. On a redirect or 404, reloads to show the login or error page. */
export async function fetchPartial(url, options) {
  const response = await sendRequest(url, options);
  if (response.redirected || response.status === 404) location.reload();
  if (response.redirected || !response.ok) throw new Error("This page could not be updated.");
  return parseHtml(await response.text());
}
