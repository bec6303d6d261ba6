// Parsing a typed date.

import { getTimeZone } from "../time_zone.js";

const RELATIVE_DAY_OFFSETS = { yesterday: -1, today: 0, tomorrow: 1 };
const FULL_YEAR_PATTERN = /^(19|20|21)\d\d$/;
const locale = navigator.language;

/** "mdy", "dmy" or "ymd". */
const localeOrder = new Intl.DateTimeFormat(locale)
  .formatToParts()
  .filter(({ type }) => ["day", "month", "year"].includes(type))
  .map(({ type }) => type[0])
  .join("");

const monthNames = [...new Set(["en", locale])].map((language) => {
  const formatter = new Intl.DateTimeFormat(language, { month: "long", calendar: "gregory" });
  return Array.from({ length: 12 }, (_, index) => formatter.format(new Date(2001, index, 15)).toLowerCase());
});

/** Returns the month (1 to 12) whose name starts with `word`, if exactly one does. */
function findMonth(word) {
  const months = new Set(monthNames.flatMap((names) => names.flatMap((name, index) => (name.startsWith(word) ? [index + 1] : []))));
  return word.length >= 3 && months.size === 1 ? [...months][0] : undefined;
}

/** Returns undefined if there is no such day. Two-digit years run from 1950 to 2049, as in an import. */
function buildIsoDate(year, month, day) {
  if (!/^(\d\d|\d{4})$/.test(year)) return undefined;
  const fullYear = year.length === 4 ? year : Number(year) + (year < 50 ? 2000 : 1900);
  const isoDate = [fullYear, month, day].map((part) => String(part).padStart(2, "0")).join("-");
  // Date.parse rolls 30 February over into March.
  return new Date(`${isoDate}T00:00Z`).toJSON()?.startsWith(isoDate) ? isoDate : undefined;
}

/** `order` decides if both orders give a date, and for a two-digit year, which could itself be the day. */
function parseYearLastDate(firstToken, secondToken, year, order) {
  const dates = { mdy: buildIsoDate(year, firstToken, secondToken), dmy: buildIsoDate(year, secondToken, firstToken) };
  if (dates[order] || year.length === 2) return dates[order];
  const candidates = new Set(Object.values(dates).filter(Boolean));
  return candidates.size === 1 ? [...candidates][0] : undefined;
}

function getRelativeDate(dayOffset) {
  const parts = new Intl.DateTimeFormat("en", { timeZone: getTimeZone() }).formatToParts();
  const { year, month, day } = Object.fromEntries(parts.map(({ type, value }) => [type, Number(value)]));
  return new Date(Date.UTC(year, month - 1, day + dayOffset)).toISOString().slice(0, 10);
}

/** Returns the ISO date, or undefined. */
export function parseDate(typedText) {
  const text = typedText.normalize("NFKC").trim().toLowerCase();
  if (Object.hasOwn(RELATIVE_DAY_OFFSETS, text)) return getRelativeDate(RELATIVE_DAY_OFFSETS[text]);
  if (/^\d{8}$/.test(text)) {
    const [firstHalf, secondHalf] = [text.slice(0, 4), text.slice(4)];
    const yearLastDate = FULL_YEAR_PATTERN.test(secondHalf) && parseYearLastDate(firstHalf.slice(0, 2), firstHalf.slice(2), secondHalf, localeOrder);
    return yearLastDate || (FULL_YEAR_PATTERN.test(firstHalf) ? buildIsoDate(firstHalf, secondHalf.slice(0, 2), secondHalf.slice(2)) : undefined);
  }
  const tokens = text.replace(/(?<=\d)(st|nd|rd|th|er)\b|\b(of|de)\b|[年月日]/g, " ").match(/\d+|[\p{L}\p{M}]+/gu) ?? [];
  if (tokens.length !== 3) return undefined;
  const word = tokens.find((token) => /\D/.test(token));
  const [firstToken, secondToken, thirdToken] = tokens.filter((token) => token !== word);
  if (word) return firstToken.length === 4 ? buildIsoDate(firstToken, findMonth(word), secondToken) : buildIsoDate(secondToken, findMonth(word), firstToken);
  if (firstToken.length === 4) return buildIsoDate(firstToken, secondToken, thirdToken);
  return parseYearLastDate(firstToken, secondToken, thirdToken, text.includes(".") ? "dmy" : localeOrder);
}

export const formatDate = (isoDate) => new Date(`${isoDate}T00:00Z`).toLocaleDateString(locale, { dateStyle: "full", timeZone: "UTC" });
