// Schedule presets that generate a cron expression.

import { getTimeZone } from "./time_zone.js";

const { repeat: repeatSelect, time: timeInput, schedule: scheduleInput, zone: zoneInput } = document.getElementById("form").elements;

function updateFieldVisibility() {
  timeInput.parentElement.hidden = ["", "other"].includes(repeatSelect.value);
  scheduleInput.parentElement.hidden = repeatSelect.value !== "other";
  zoneInput.parentElement.hidden = !repeatSelect.value;
}

repeatSelect.onchange = timeInput.onchange = () => {
  // A template's first schedule defaults to the zone of the user who adds it.
  if (!scheduleInput.defaultValue && zoneInput.parentElement.hidden) zoneInput.value = getTimeZone();
  const [hour, minute] = (timeInput.value || "09:00").split(":").map(Number);
  if (repeatSelect.value !== "other") scheduleInput.value = repeatSelect.value && `${minute} ${hour} ${repeatSelect.value}`;
  updateFieldVisibility();
};

const [, minute, hour, dayFields] = scheduleInput.value.match(/^(\d+) (\d+) (.*)$/) ?? [];
const isPreset = [...repeatSelect.options].some((option) => option.value === dayFields);
repeatSelect.value = isPreset ? dayFields : scheduleInput.value && "other";
if (isPreset) timeInput.value = `${hour.padStart(2, 0)}:${minute.padStart(2, 0)}`;
zoneInput.list.append(...Intl.supportedValuesOf("timeZone").map((name) => new Option(name)));
updateFieldVisibility();
