// Keys and small comforts. Every page works without this file.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);
const isTyping = (element) => element.matches("input:not([type=checkbox]), textarea, select");

function moveInList(step) {
  const rows = all("[data-row]");
  const current = rows.indexOf(document.activeElement.closest("[data-row]"));
  rows[current < 0 ? 0 : current + step]?.querySelector("a").focus();
}

const listKeys = {
  j: () => moveInList(1),
  k: () => moveInList(-1),
  x: () => document.activeElement.closest("[data-row]")?.querySelector("input")?.click(),
};

function useKeys() {
  const wanted = one("#use-keys");
  if (!wanted) return;
  wanted.checked = localStorage.keys !== "off";
  wanted.addEventListener("change", () => (localStorage.keys = wanted.checked ? "on" : "off"));
  for (const control of all("[data-key]")) control.ariaKeyShortcuts = control.dataset.key;

  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && isTyping(event.target)) event.target.blur();
    if (!wanted.checked || isTyping(event.target)) return;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const key = event.key.toLowerCase();
    if (key in listKeys) return listKeys[key]();
    const control = all("[data-key]").find((it) => it.dataset.key === key && it.checkVisibility());
    if (!control || event.repeat) return; // a held key must not answer a whole queue
    event.preventDefault();
    if (isTyping(control)) control.focus();
    else control.click();
  });
}

function submitOnce() {
  let isSent = false;
  window.addEventListener("pageshow", () => (isSent = false));
  document.addEventListener("submit", (event) => {
    if (event.target.method !== "post") return;
    if (isSent) event.preventDefault();
    isSent = true;
    setTimeout(() => (isSent = false), 5000); // in case the reader stops the loading
  });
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

useKeys();
submitOnce();
tickRows();
announceNotice();
all("#job").forEach(followJob);
for (const waiting of all("[data-reload]")) {
  setInterval(() => isInUse() || document.hidden || location.reload(), 1000 * waiting.dataset.reload);
}
for (const time of all("time")) time.title = new Date(time.dateTime.replace(" ", "T")).toLocaleString();
for (const button of all("[data-go-back]")) button.addEventListener("click", () => history.back());
for (const details of all("[data-remember]")) {
  details.open = localStorage[details.id] === "true";
  details.addEventListener("toggle", () => (localStorage[details.id] = details.open));
}
for (const button of all("[data-copy]")) {
  button.addEventListener("click", async () => {
    const source = document.getElementById(button.dataset.copy);
    getSelection().selectAllChildren(source); // without HTTPS there is no clipboard to write to
    await navigator.clipboard?.writeText(source.textContent);
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
  });
}
