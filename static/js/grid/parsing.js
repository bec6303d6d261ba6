// From typed text to the text that the API accepts for a column. The server validates it again.

import { parseDate } from "./dates.js";

const BOOLEAN_LITERALS = { true: ["true", "yes", "y", "x", "1"], false: ["false", "no", "n", "0"] };
const MAX_LISTED_OPTIONS = 10;

const normalizeText = (text) => text.normalize("NFKC").trim().replace(/\s+/g, " ").toLowerCase();
const quoteText = (text) => `“${text.slice(0, 40)}”`;
const formatOptions = (options) => options.slice(0, MAX_LISTED_OPTIONS).join(", ") + (options.length > MAX_LISTED_OPTIONS ? ", …" : "");

/** Returns the option that equals `text`, or else the only one that starts with it. */
function matchOption(options, text) {
  const query = normalizeText(text);
  const matches = options.filter((option) => normalizeText(option).startsWith(query));
  const match = matches.length === 1 ? matches[0] : matches.find((option) => normalizeText(option) === query);
  if (match) return match;
  if (matches.length) throw new Error(`${quoteText(text)} matches several options: ${formatOptions(matches)}.`);
  throw new Error(`${quoteText(text)} is not one of ${formatOptions(options)}.`);
}

/** Throws an Error that tells the user what the column accepts. */
export function parseText({ type, options }, text) {
  if (!text.trim()) return "";
  if (options.length) return matchOption(options, text);
  if (type === "date") {
    const date = parseDate(text);
    if (!date) throw new Error(`${quoteText(text)} is not a date, such as 2027-01-31 or 31 Jan 2027.`);
    return date;
  }
  if (type === "checkbox") {
    const value = Object.keys(BOOLEAN_LITERALS).find((literal) => BOOLEAN_LITERALS[literal].includes(normalizeText(text)));
    if (!value) throw new Error(`${quoteText(text)} is not yes or no.`);
    return value;
  }
  return text;
}
