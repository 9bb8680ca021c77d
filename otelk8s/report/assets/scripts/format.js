// Numbers and times in words. Every time is in milliseconds, and is shown in UTC.

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

const grouped = new Intl.NumberFormat("en").format;
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
const capitalized = (text) => (text.startsWith("etcd") ? text : text.charAt(0).toUpperCase() + text.slice(1));
const clamped = (value, least, most) => Math.min(Math.max(value, least), most);

/** "3 of 36 requests", or "36 requests" where they are all. */
const shareOf = (part, whole, noun) =>
  (part === whole ? "" : `${grouped(part)} of `) + (noun ? counted(whole, noun) : grouped(whole));

/** The same words as `duration` in model/text.py. */
function durationText(length) {
  if (length < SECOND) return `${Math.floor(length)} ms`;
  if (length < 2 * MINUTE) return `${(length / SECOND).toFixed(length < 10 * SECOND ? 2 : 1)} s`;
  if (length < 2 * HOUR) return `${Math.round(length / MINUTE)} min`;
  return `${(length / HOUR).toFixed(1)} h`;
}

const isoOf = (time) => new Date(time).toISOString();
const dateOf = (time) => isoOf(time).slice(0, 10);
const clockOf = (time) => isoOf(time).slice(11, 19);
const momentOf = (time) => `${dateOf(time)} ${clockOf(time)}`;

function periodText(start, end) {
  if (momentOf(start) === momentOf(end)) return momentOf(start);
  return `${momentOf(start)} to ${dateOf(start) === dateOf(end) ? clockOf(end) : momentOf(end)}`;
}
