// What htmx leaves to the page: the dialog, notices, staying up to date, and downloads.
"use strict";

const one = (selector) => document.querySelector(selector);
const on = (type, handle) => document.addEventListener(type, handle);
const dialog = one("#dialog");
const headers = { "X-CSRFToken": one("meta[name=csrf-token]").content };
const NO_ANSWER = "Upkeep did not answer, so the page may be out of date. Reload it before you repeat anything.";

// Notices

function say(text, tone) {
  const notice = Object.assign(document.createElement("p"), { className: `callout ${tone}`, textContent: text });
  const close = Object.assign(document.createElement("button"), { className: "link", textContent: "Dismiss" });
  close.onclick = () => notice.remove();
  notice.append(close);
  one("#notices").replaceChildren(notice);
}

function complain(text) {
  if (dialog.open) dialog.querySelector(".problem").textContent = text;
  else say(text, "bad");
}

function finish(text) {
  dialog.close();
  say(text, "good");
  refresh();
}

on("done", (event) => finish(event.detail.value));
on("htmx:sendError", () => complain(NO_ANSWER));
on("htmx:responseError", ({ detail: { xhr } }) =>
  complain(xhr.getResponseHeader("Content-Type")?.startsWith("text/plain") ? xhr.responseText : NO_ANSWER),
);

// Requests. A form or button that is waiting for its answer takes no further click.

const waiting = new WeakSet();

function setWaiting(element, isWaiting) {
  waiting[isWaiting ? "add" : "delete"](element);
  const button = element.matches("form") ? element.querySelector("button:not([type=button])") : element;
  button?.setAttribute("aria-busy", isWaiting);
}

// After a fast answer, the second half of a double click could hit another button.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) {
    event.preventDefault();
    event.stopPropagation();
  }
}, { capture: true });

on("htmx:configRequest", (event) => Object.assign(event.detail.headers, headers));
on("htmx:confirm", (event) => waiting.has(event.detail.elt) && event.preventDefault());
on("htmx:beforeSend", (event) => setWaiting(event.detail.elt, true));
on("htmx:afterRequest", (event) => setWaiting(event.detail.elt, false));

on("submit", async (event) => {
  const form = event.target;
  if (!form.matches("[data-download]")) return;
  event.preventDefault();
  if (waiting.has(form)) return;
  setWaiting(form, true);
  const body = new URLSearchParams(new FormData(form));
  try {
    const answer = await fetch(form.action, { method: "POST", body, headers: { ...headers, "HX-Request": "true" } });
    if (answer.status === 401) return location.reload();
    if (!answer.ok) return complain(await answer.text());
    const download = answer.headers.get("Content-Disposition").match(/"(.*)"/)[1];
    Object.assign(document.createElement("a"), { href: URL.createObjectURL(await answer.blob()), download }).click();
    if (body.has("preview")) return;
    finish(`Registered the request, and downloaded ${download}.`);
  } catch {
    complain(NO_ANSWER);
  } finally {
    setWaiting(form, false);
  }
});

// The dialog

on("htmx:afterSwap", (event) => {
  if (event.detail.target !== dialog) return;
  dialog.showModal();
  (dialog.querySelector("[autofocus]") ?? one("#dialog-title")).focus();
  if (dialog.querySelector("[data-changed]")) refresh();
});

// It may hold an identifier, a payload or a token.
dialog?.addEventListener("close", () => dialog.open || dialog.replaceChildren());

on("click", ({ target }) => {
  if (target.matches("[data-close]")) dialog.close();
  if (target.matches("[data-print]")) print();
  if (target.matches(".menu-button")) target.ariaExpanded = target.ariaExpanded !== "true";
});

// Staying up to date

const focusable = () => [...document.querySelectorAll("#content :is(a, button, input:not([type=hidden]), select)")];
const purposeOf = (control) => JSON.stringify([
  control.textContent,
  ...["href", "hx-get", "name", "value"].map((name) => control.getAttribute(name)),
  control.form?.getAttribute("hx-post"),
  ...[...(control.form?.querySelectorAll("input[type=hidden]:not([name=once])") ?? [])].map((each) => each.value),
]);
const isEdited = (field) =>
  field.options ? field.selectedIndex !== Math.max(0, [...field.options].findIndex((each) => each.defaultSelected))
  : field.value !== field.defaultValue || field.checked !== field.defaultChecked;
const isInUse = () =>
  dialog.open || !getSelection().isCollapsed || one("#content :is(input:focus, select:focus, [aria-busy=true])") ||
  [...document.querySelectorAll("#content :is(input, select)")].some(isEdited);

let latestRefresh = 0;

async function refresh({ unlessInUse = false } = {}) {
  const mayGoOn = () => !(unlessInUse && isInUse());
  if (!mayGoOn()) return;
  const number = ++latestRefresh;
  try {
    const answer = await fetch(location.href, { headers: { "HX-Request": "true" } });
    const text = await answer.text();
    if (answer.status === 401) return location.reload();
    if (number !== latestRefresh || !mayGoOn()) return;
    if (!answer.ok) return say(`This page is out of date. ${answer.status === 502 ? NO_ANSWER : text}`, "warn stale");
    one("#notices .stale")?.remove();
    const focused = focusable().find((each) => each === document.activeElement);
    const wanted = focused && purposeOf(focused);
    htmx.swap("#content", text, { swapStyle: "outerHTML", settleDelay: 0 }, { select: "#content" });
    // Another row's button may have taken its place, which Enter must not press unawares.
    if (focused) (focusable().find((each) => purposeOf(each) === wanted) ?? one("#main")).focus({ preventScroll: true });
  } catch {
    say(NO_ANSWER, "warn stale");
  }
}

// A browser opens few connections to one host, so a hidden tab gives its stream up.
function follow(address) {
  let stream;
  const update = () => document.hidden || refresh({ unlessInUse: true });
  const listen = () => {
    stream?.close();
    if (document.hidden) return;
    stream = new EventSource(address);
    stream.addEventListener("changed", update);
    stream.addEventListener("listening", () => (one("#main").dataset.listening = ""));
  };
  on("visibilitychange", () => (listen(), update()));
  // Some changes have no event, such as a daemon that falls silent.
  setInterval(() => (stream?.readyState === EventSource.CLOSED && listen(), update()), 30_000);
  listen();
}

if (one("[data-changes]")) follow(one("[data-changes]").dataset.changes);

// On a narrow screen each row is a card, whose cells need their columns' names.

on("htmx:load", () => {
  for (const cell of document.querySelectorAll("td:not([data-column])")) {
    const heading = cell.closest("table").tHead.rows[0].cells[cell.cellIndex];
    cell.dataset.column = heading.querySelector(".unseen") ? "" : heading.textContent;
    cell.classList.toggle("is-empty", !cell.textContent.trim());
  }
});

// The one-time link

if (one("#one-time-link")) {
  one("#one-time-link").elements.secret.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  one("#one-time-link").submit();
}
