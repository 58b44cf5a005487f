// Numbers as people read them, and the only ways in which text gets onto the page.

export const UNKNOWN = "?";

export const byId = (id) => document.getElementById(id);

export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function make(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

export function number(value, digits, unit = "") {
  if (value == null) return UNKNOWN;
  const rounded = Number(value.toFixed(digits)) + 0;
  return `${rounded.toFixed(digits).replace("-", "\u2212")} ${unit}`.trim();
}

export function signed(value, digits, unit) {
  const plus = value != null && Number(value.toFixed(digits)) > 0 ? "+" : "";
  return plus + number(value, digits, unit);
}

export function duration(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  const minutes = Math.floor(whole / 60);
  if (minutes < 1) return `${whole} s`;
  if (minutes < 10) return `${minutes} min ${whole % 60} s`;
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function timeOfDay(unix, parts = {}) {
  const format = { hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...parts };
  return new Date(unix * 1000).toLocaleString("en-GB", format);
}

export const tapName = (tap) => tap.replace("master", "Master").replace("deck", "Deck ");

export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;
