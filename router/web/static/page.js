// Keys and small comforts. Every page works without this file.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);
const isTyping = (element) => element.matches("input:not([type=checkbox]), textarea, select");

// Answers are sent without leaving the page, so that no key is lost while the next one loads.
const QUICK_FORMS = ["/answer", "/skip", "/undo", "/send", "/withdraw"];
const LONGEST_TYPE_AHEAD_MS = 5000;
const LONGEST_HELD_ANSWER_MS = 3600_000;
let isWaiting = false;
let isReplaced = false;
let typedAhead = [];

const rowInFocus = () => document.activeElement.closest("[data-row]");
const focusRow = (index) => all("[data-row]")[index]?.querySelector("a").focus();
const moveInList = (step) => focusRow(rowInFocus() ? all("[data-row]").indexOf(rowInFocus()) + step : 0);
const listKeys = {
  j: () => moveInList(1),
  k: () => moveInList(-1),
  x: () => rowInFocus()?.querySelector("input")?.click(),
};

// Returns whether the key has a use here. A topic's key works even where its button is folded away.
function useKey(key) {
  if (key in listKeys && one("[data-row]")) {
    listKeys[key]();
    return true;
  }
  const isOffered = (it) => !it.disabled && (it.checkVisibility() || it.closest("details"));
  const control = all("[data-key]").find((it) => it.dataset.key === key && isOffered(it));
  if (control && isTyping(control)) control.focus();
  else control?.click();
  return Boolean(control);
}

function onKey(event) {
  if (event.key === "Escape" && isTyping(event.target)) event.target.blur();
  if (localStorage.keys === "off" || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  if (event.repeat && key !== "j" && key !== "k") return; // a held key must not answer a whole queue
  if (isWaiting && (key.length === 1 || key === "enter")) {
    typedAhead.push(event.key);
    event.preventDefault();
  } else if (!isTyping(event.target) && useKey(key)) event.preventDefault();
}

// Keys that came while the last answer was on its way. Each applies to the message then shown.
function useTypedAhead(isStillMeant) {
  while (isStillMeant && typedAhead.length && !isWaiting) {
    const key = typedAhead[0];
    const field = document.activeElement;
    if (isTyping(field) && key === "Enter") field.form.querySelector("button").click();
    else if (isTyping(field)) field.value += key;
    else if (key !== " " && !useKey(key.toLowerCase())) break;
    typedAhead.shift();
  }
  if (isWaiting || !typedAhead.length) return;
  warn(`Not used, as the page was not ready for them: the keys ${typedAhead.join(" ").toUpperCase()}`);
  typedAhead = [];
}

function warn(text) {
  const banner = Object.assign(document.createElement("p"), { className: "banner warn", role: "alert", textContent: text });
  one("main").prepend(banner);
  banner.scrollIntoView({ block: "nearest" });
}

async function post(action, fields, mayRenewKey = true) {
  const began = Date.now();
  isWaiting = document.body.ariaBusy = true;
  const response = await fetch(action, { method: "POST", body: fields }).catch(() => null);
  const text = await response?.text().catch(() => "");
  const page = new DOMParser().parseFromString(text ?? "", "text/html");
  const renewedKey = page.querySelector("[data-out-of-date] [name=form_key]");
  if (renewedKey && mayRenewKey) {
    fields.set("form_key", renewedKey.value);
    return post(action, fields, false);
  }
  isWaiting = document.body.ariaBusy = false;
  const failures = all(".banner.bad li").length;
  if (page.querySelector("main")) show(page, response.redirected ? response.url : location.href);
  else warn("The router does not answer, so that may not be saved. Try again in a moment.");
  const wentWell = response?.ok && response.redirected && all(".banner.bad li").length <= failures;
  useTypedAhead(wentWell && Date.now() - began < LONGEST_TYPE_AHEAD_MS);
}

function show(page, address) {
  const row = address === location.href ? all("[data-row]").indexOf(rowInFocus()) : -1;
  document.title = page.title;
  document.body.replaceWith(page.body);
  isReplaced = true;
  setUp();
  if (row < 0 || one(".banner.bad li")) scrollTo(0, 0);
  else focusRow(row);
  history.replaceState(null, "", address);
}

function onSubmit(event) {
  const form = event.target;
  if (form.method !== "post") return;
  if (isWaiting) return event.preventDefault();
  localStorage.removeItem("heldAnswer");
  const action = event.submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  if (QUICK_FORMS.includes(action) && !form.elements.token) {
    event.preventDefault();
    return post(action, new URLSearchParams(new FormData(form, event.submitter)));
  }
  isWaiting = true;
  setTimeout(() => (isWaiting = false), 5000); // in case the reader stops the loading
}

// The sign-in form sends an answer that it holds. This sends it after a sign-in by the link.
function keepAnswerThroughSignIn() {
  const holder = one("[data-holds-answer]");
  if (holder) {
    const fields = all("[data-holds-answer] [type=hidden]").map((it) => [it.name, it.value]);
    localStorage.heldAnswer = JSON.stringify({ fields, at: Date.now() });
  } else if (localStorage.heldAnswer && one("#undo")) {
    const { fields, at } = JSON.parse(localStorage.heldAnswer);
    localStorage.removeItem("heldAnswer");
    const withKey = new URLSearchParams([...fields, ["form_key", one("[name=form_key]").value]]);
    if (Date.now() - at < LONGEST_HELD_ANSWER_MS) post("/answer", withKey);
  }
}

function rememberBox(box, storage, name) {
  if (name in storage) box.checked = storage[name] === "on";
  box.addEventListener("change", () => (storage[name] = box.checked ? "on" : "off"));
}

function tickRows() {
  const master = one("[data-tick-all]");
  if (!master) return;
  const boxes = all("[data-row] input");
  master.form.addEventListener("change", (event) => {
    if (event.target === master) for (const box of boxes) box.checked = master.checked;
    const count = boxes.filter((box) => box.checked).length;
    master.checked = count === boxes.length;
    master.indeterminate = count > 0 && !master.checked;
    one("[data-ticked]").textContent = count ? `${count} ticked` : "Tick all";
  });
}

// A reload would lose what someone is in the middle of.
const isEdited = (field) => isTyping(field) && field.value !== field.defaultValue;
const isInUse = () => one(":popover-open") || all("textarea, input").some(isEdited);

async function followJob(banner) {
  if (!banner.isConnected) return;
  const status = banner.querySelector("[role=status]");
  const job = await fetch("/job").then((response) => response.json()).catch(() => null);
  if (job && !job.running) {
    if (location.pathname === banner.dataset.page && !isInUse()) return location.assign(banner.dataset.page);
    banner.querySelector("a").classList.remove("without-script");
  }
  const stage = !job ? "The router does not answer" : job.running ? job.stage : "Finished";
  if (status.textContent !== stage) status.textContent = stage;
  if (job && (job.done || !job.running)) banner.querySelector("progress").value = job.running ? job.done : 1;
  if (!job || job.running) setTimeout(followJob, job ? 500 : 5000, banner);
}

// A screen reader announces a status only when it changes.
function announceNotice() {
  const notice = one(".toast #notice");
  if (!notice) return;
  setTimeout(() => notice.replaceChildren(notice.textContent + " "), 150);
  const toast = notice.parentElement;
  const hide = () => toast.matches(":hover, :focus-within") || toast.classList.replace("toast", "unseen");
  setTimeout(hide, 5000 + 100 * notice.textContent.length);
}

async function copy(button) {
  const source = document.getElementById(button.dataset.copy);
  getSelection().selectAllChildren(source); // without HTTPS there is no clipboard to write to
  await navigator.clipboard?.writeText(source.textContent);
  button.textContent = navigator.clipboard ? "Copied" : "Selected";
}

function setUp() {
  tickRows();
  announceNotice();
  all("#job").forEach(followJob);
  for (const box of all("#use-keys")) rememberBox(box, localStorage, "keys");
  for (const box of all("[type=checkbox][name=send]")) rememberBox(box, sessionStorage, "send");
  for (const control of all("[data-key]")) control.ariaKeyShortcuts = control.dataset.key;
  for (const waiting of all("[data-reload]")) {
    const reload = () => !waiting.isConnected || isWaiting || isInUse() || document.hidden || location.reload();
    setInterval(reload, 1000 * waiting.dataset.reload);
  }
  for (const time of all("time")) {
    const local = new Date(time.dateTime.replace(" ", "T")).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    if ("local" in time.dataset) [time.title, time.textContent] = [time.textContent, local];
    else time.title = local;
  }
  for (const button of all("[data-go-back]")) {
    button.addEventListener("click", () => (isReplaced ? location.reload() : history.back()));
  }
  for (const details of all("[data-remember]")) {
    details.open = localStorage[details.id] === "true";
    details.addEventListener("toggle", () => (localStorage[details.id] = details.open));
  }
  for (const button of all("[data-copy]")) button.addEventListener("click", () => copy(button));
  one("[data-first]")?.focus({ preventScroll: true }); // so the arrows scroll a message's text
  keepAnswerThroughSignIn();
}

document.addEventListener("keydown", onKey);
document.addEventListener("submit", onSubmit);
window.addEventListener("pageshow", (event) => event.persisted && (isWaiting = false));
setUp();
