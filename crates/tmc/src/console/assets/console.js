// What makes the pages quicker to use. Each of them works without it, and it builds no markup of its own.

const REFRESH_MILLIS = 2000;
const PATIENCE_MILLIS = 60_000;
const SEARCH_MILLIS = 10_000;
const main = document.querySelector("main");
const dialog = document.querySelector("dialog");
const pulse = document.querySelector("#pulse");

/**
 * The `main` of one of the console's pages. Unlike `fetch`, this request parses a page with no text passing through here.
 * @param {string} url
 * @param {URLSearchParams} [form]
 * @returns {Promise<{fresh: HTMLElement | null, status: number}>}
 */
function load(url, form) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open(form ? "POST" : "GET", url);
    request.responseType = "document";
    request.timeout = PATIENCE_MILLIS;
    request.onloadend = () => {
      if (request.responseXML?.querySelector(".gate")) location.reload();
      resolve({ fresh: request.responseXML?.querySelector("#main") ?? null, status: request.status });
    };
    request.send(form);
  });
}

/**
 * Makes `old` like `fresh` in place, so that focus, selection and scrolling stay.
 * @param {ChildNode} old
 * @param {ChildNode} fresh
 */
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element && old.tagName === fresh.tagName)) return old.replaceWith(fresh);
  if (old.matches("form") || old.querySelector(":scope > .plot:hover")) return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((child, at) => (olds[at] ? morph(olds[at], child) : old.append(child)));
  olds.slice(freshes.length).forEach((child) => child.remove());
}

/** @param {string} url */
async function show(url) {
  const { fresh, status } = await load(url);
  const isGood = status === 200 || status === 404;
  if (main && fresh && isGood && url === location.href) morph(main, fresh);
  pulse?.toggleAttribute("data-lost", !isGood);
  return status === 200;
}

async function keepCurrent() {
  while (main?.hasAttribute("data-live")) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MILLIS));
    if (!document.hidden && pulse?.ariaPressed === "true") await show(location.href);
  }
  pulse?.remove();
}

/** A page of a search ends after a moment even if it found nothing, so this asks for the next, for a while. */
async function searchOn() {
  const until = Date.now() + SEARCH_MILLIS;
  for (let link; (link = document.querySelector("[data-continue]")) instanceof HTMLAnchorElement; ) {
    if (document.hidden || Date.now() > until) return;
    history.replaceState(null, "", link.href);
    if (!(await show(location.href))) return location.reload();
  }
}

/**
 * @param {string} url
 * @param {URLSearchParams} [form]
 */
async function ask(url, form) {
  const { fresh } = await load(url, form);
  const unanswered = document.querySelector("template")?.content.children ?? [];
  dialog?.replaceChildren(...(fresh?.children ?? [...unanswered].map((it) => it.cloneNode(true))));
  dialog?.setAttribute("aria-label", dialog.querySelector("h1")?.textContent ?? "");
  dialog?.showModal();
  const first = dialog?.querySelector("[autofocus]") ?? dialog?.querySelector("a");
  if (first instanceof HTMLElement) first.focus();
}

// The page under a dialog that reports a change is out of date.
dialog?.addEventListener("close", () => {
  const link = dialog.querySelector("[data-after]");
  if (link instanceof HTMLAnchorElement) location.assign(link.href);
});

/** @param {HTMLElement} button */
async function copy(button) {
  await navigator.clipboard.writeText(button.dataset.copy ?? "");
  button.toggleAttribute("data-copied", true);
  setTimeout(() => button.removeAttribute("data-copied"), 1000);
}

document.addEventListener("click", (event) => {
  const control = event.target instanceof Element ? event.target.closest("a, button") : null;
  if (!(control instanceof HTMLElement) || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const href = control instanceof HTMLAnchorElement ? control.href : "";
  if (control === pulse) control.ariaPressed = String(control.ariaPressed !== "true");
  else if (control.matches("[data-copy]")) copy(control);
  else if (control.matches("dialog [data-close]")) dialog?.close();
  else if (control.matches("[data-dialog]")) ask(href);
  else if (control.matches("[data-swap]")) {
    history.replaceState(null, "", href);
    show(href);
  } else return;
  event.preventDefault();
});

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (!(form instanceof HTMLFormElement && form.matches("[method=post]"))) return;
  // A second click or Enter would start a second job.
  if (form.ariaBusy) return event.preventDefault();
  form.ariaBusy = "true";
  if (!(form.matches("[data-dialog]") && submitter instanceof HTMLButtonElement)) return;
  event.preventDefault();
  const editor = form.matches("[data-with-editor]") ? document.forms.namedItem("editor") : null;
  const fields = [...(editor ? new FormData(editor) : []), ...new FormData(form)];
  await ask(submitter.formAction, new URLSearchParams(fields.map(([name, value]) => [name, String(value)])));
  form.ariaBusy = null;
});
addEventListener("pageshow", () => [...document.forms].forEach((form) => form.removeAttribute("aria-busy")));

// Keeps empty filters out of the URL.
document.addEventListener("formdata", ({ target, formData }) => {
  if (!(target instanceof Element && target.matches("[data-auto]"))) return;
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
});

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement && target.form?.matches("[data-auto]")) target.form.requestSubmit();
  if (!(target instanceof HTMLInputElement && target.form?.matches(".listing"))) return;
  const picks = [...target.form.querySelectorAll("input")].filter((input) => input.name === "pick");
  if (target.matches("[data-all]")) for (const pick of picks) pick.checked = target.checked;
  target.form.querySelector("output")?.replaceChildren(String(picks.filter((pick) => pick.checked).length));
});

document.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("input:not([type=checkbox]), select, textarea");
  const isShortcut = event.ctrlKey || event.metaKey ? event.key === "k" : event.key === "/" && !isTyping;
  const search = document.querySelector("#search");
  if (!isShortcut || !(search instanceof HTMLInputElement)) return;
  event.preventDefault();
  search.focus();
  search.select();
});

/**
 * Shows a chart's values at the pointer, or its latest when the pointer leaves.
 * @param {PointerEvent} event
 */
function read({ target, clientX, type }) {
  const plot = target instanceof Element ? target.closest(".plot") : null;
  if (!(plot instanceof HTMLElement)) return;
  const { left, width } = plot.getBoundingClientRect();
  const share = type === "pointerout" ? 1 : Math.min(1, Math.max(0, (clientX - left) / width));
  plot.style.setProperty("--at", `${100 * share}%`);
  for (const reading of plot.parentElement?.querySelectorAll("[data-readings]") ?? []) {
    const values = reading.getAttribute("data-readings")?.split("|") ?? [];
    reading.textContent = values[Math.round(share * (values.length - 1))];
  }
}
document.addEventListener("pointermove", read);
document.addEventListener("pointerout", read);

// Browsers lend the clipboard only to HTTPS and localhost.
document.documentElement.toggleAttribute("data-clipboard", isSecureContext);
document.querySelector("aside [aria-current]")?.parentElement?.scrollTo({
  left: (document.querySelector("aside [aria-current]")?.getBoundingClientRect().left ?? 0) - innerWidth / 3,
});
const here = new URL(location.href);
if (here.searchParams.has("done")) {
  here.searchParams.delete("done");
  history.replaceState(null, "", here);
}
keepCurrent();
searchOn();
