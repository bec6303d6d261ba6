// The user's time zone: detected once from the browser, and applied to every <time> element.

import { callApi } from "./http.js";
import { refreshRegions } from "./live.js";

const { dataset: account } = document.querySelector("[data-time-zone]");

export const getTimeZone = () => account.timeZone;

function formatTime(timestamp, timeZone) {
  const formatDate = (date, options) => date.toLocaleDateString([], { ...options, timeZone });
  const isCurrent = (options) => formatDate(timestamp, options) === formatDate(new Date(), options);
  const year = isCurrent({ year: "numeric" }) ? undefined : "numeric";
  const day = isCurrent() ? "today" : formatDate(timestamp, { day: "numeric", month: "short", year });
  return `${day}, ${timestamp.toLocaleTimeString([], { timeStyle: "short", timeZone })}`;
}

function localiseTimes() {
  try {
    for (const time of document.querySelectorAll("time")) time.textContent = formatTime(new Date(time.dateTime), account.timeZone);
  } catch (error) {
    // The browser's zone database can be older than the server's, whose text then stays.
    if (!(error instanceof RangeError)) throw error;
  }
}

async function detectTimeZone() {
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  const user = await callApi("PATCH", "me/", { detected_time_zone: timeZone }).catch(() => null);
  if (!user || user.time_zone === account.timeZone) return;
  for (const control of document.querySelectorAll("[data-shows-time-zone]")) {
    if (control.value === account.timeZone) control.value = user.time_zone;
  }
  account.timeZone = user.time_zone;
  localiseTimes();
  refreshRegions();
}

document.addEventListener("refreshed", localiseTimes);
localiseTimes();
if ("detectsTimeZone" in account) detectTimeZone();
