// DOM helpers. Strings are inserted as text nodes only, so a file name cannot become markup.

const TOAST_MILLISECONDS = 4000;
let toastTimer;

export const $ = selector => document.querySelector(selector);

export function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function showToast(text) {
  Object.assign($("#toast"), {textContent: text, hidden: false});
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").hidden = true), TOAST_MILLISECONDS);
}
