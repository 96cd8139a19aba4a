// Displays the HTML and SVG that Python sends, and reports clicks in a panel's data coordinates.

const ARROW_INCREMENTS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const IDLE_DELAY_MS = 700;

// Updates only the nodes that differ, which preserves focus, scroll positions and decoded images.
function patchChildren(parent, template) {
  const children = [...template.childNodes];
  children.forEach((next, index) => {
    const current = parent.childNodes[index];
    if (!current) parent.append(next);
    else if (current.isEqualNode(next)) return;
    else if (current.nodeName !== next.nodeName) current.replaceWith(next);
    else if (!current.attributes) current.nodeValue = next.nodeValue;
    else {
      for (const name of current.getAttributeNames()) if (!next.hasAttribute(name)) current.removeAttribute(name);
      for (const { name, value } of next.attributes) if (current.getAttribute(name) !== value) current.setAttribute(name, value);
      patchChildren(current, next);
    }
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

function interpolateAxis([first, last, isLogarithmic], fraction) {
  return isLogarithmic ? first * (last / first) ** fraction : first + (last - first) * fraction;
}

function createElement(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

// navigator.clipboard does not exist over plain HTTP; a copy event works on every origin.
function copyCode(button) {
  const setClipboard = (event) => {
    event.clipboardData.setData("text/plain", button.parentNode.querySelector("pre").textContent);
    event.preventDefault();
    event.stopImmediatePropagation();
    button.textContent = "Copied";
  };
  window.addEventListener("copy", setClipboard, true);
  document.execCommand("copy");
  window.removeEventListener("copy", setClipboard, true);
}

// The controls and the parent widget render later, so each resize scrolls again until the user interacts.
function scrollIntoViewOnAttach(el) {
  let isObservingParent = false;
  const observer = new ResizeObserver(() => {
    const widget = el.closest(".ax-live");
    if (!widget || !el.offsetHeight) return;
    if (!isObservingParent) observer.observe(widget.parentElement);
    isObservingParent = true;
    widget.scrollIntoView({ block: "start" });
  });
  observer.observe(el);
  for (const type of ["pointerdown", "wheel", "keydown"]) {
    window.addEventListener(type, () => observer.disconnect(), { once: true, capture: true });
  }
}

function render({ model, el }) {
  el.classList.add("ax-picture", "tex2jax_ignore", "mathjax_ignore");
  el.dataset.lmSuppressShortcuts = "true"; // otherwise JupyterLab handles the arrow keys
  const status = createElement("div", { className: "ax-status", role: "status" });
  const body = createElement("div");
  const caption = `[data-ax-snapshot="${model.get("snapshot_id")}"]`;
  const captionOutput = `.jp-OutputArea-child:has(${caption})`; // the static image is the next output
  const style = createElement("style", { textContent: `${caption}, ${captionOutput}, ${captionOutput} + * { display: none !important; }` });
  el.append(status, body, style);

  let idleTimer;
  const drawFrame = () => {
    patchChildren(body, createElement("template", { innerHTML: model.get("html") }).content);
    el.dataset.frame = model.get("frame");
    clearTimeout(idleTimer);
    idleTimer = setTimeout(() => model.send({ idle: true }), IDLE_DELAY_MS);
  };
  const showStatus = () => (status.textContent = model.get("status"));
  model.on("change:frame", drawFrame);
  model.on("change:status", showStatus);
  drawFrame();
  showStatus();
  if (model.get("scrolls_into_view")) scrollIntoViewOnAttach(el);

  body.addEventListener("click", ({ target, clientX, clientY }) => {
    if (target.matches(".ax-copy")) copyCode(target);
    if (!target.dataset?.key) return;
    const box = target.getBoundingClientRect();
    const [xAxis, yAxis] = JSON.parse(target.dataset.axes);
    const x = interpolateAxis(xAxis, (clientX - box.left) / box.width);
    const y = interpolateAxis(yAxis, (box.bottom - clientY) / box.height);
    model.send({ click: { key: target.dataset.key, x, y } });
  });
  body.addEventListener("keydown", (event) => {
    const key = event.target.dataset?.key;
    if (!key || !ARROW_INCREMENTS[event.key]) return;
    event.preventDefault();
    event.stopPropagation();
    const [x, y] = ARROW_INCREMENTS[event.key];
    model.send({ click: { key, x, y, is_relative: true } });
  });
  return () => clearTimeout(idleTimer);
}

export default { render };
