// Sends a file or a text to the kernel in chunks. Each chunk waits for the previous one's reply.

const TYPING_DELAY_MS = 250;

function createElement(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function render({ model, el }) {
  const pendingReplies = new Map();
  model.on("msg:custom", (reply) => pendingReplies.get(reply.id)?.(reply));

  let currentId;
  async function sendBlob(blob, name, showProgress) {
    const id = (currentId = String(Math.random()));
    const chunkBytes = model.get("chunk_bytes");
    for (let offset = 0, isFinished = false; !isFinished; offset += chunkBytes) {
      // An empty chunk tells the kernel that the file could not be read.
      const chunk = await blob.slice(offset, offset + chunkBytes).arrayBuffer().catch(() => new ArrayBuffer());
      if (id !== currentId) break;
      showProgress(` ${Math.floor((100 * offset) / (blob.size || 1))}%`);
      const reply = new Promise((resolve) => pendingReplies.set(id, resolve));
      model.send({ id, name, size: blob.size, offset }, undefined, [chunk]);
      isFinished = (await reply).is_finished;
    }
    pendingReplies.delete(id);
    if (id === currentId) showProgress("");
  }

  const label = model.get("label");
  if (model.get("is_text_area")) {
    const area = createElement("textarea", { placeholder: label, value: model.get("initial_text"), rows: 3, spellcheck: false });
    let typingTimer;
    area.addEventListener("input", () => {
      clearTimeout(typingTimer);
      typingTimer = setTimeout(() => sendBlob(new Blob([area.value]), "the pasted text", () => {}), TYPING_DELAY_MS);
    });
    el.classList.add("ax-paste");
    el.append(area);
    return;
  }
  const input = createElement("input", { type: "file", accept: model.get("accept"), hidden: true });
  const button = createElement("button", { className: "jupyter-button widget-button", textContent: label });
  button.addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    const [file] = input.files;
    input.value = ""; // so that choosing the same file again fires another event
    if (file) sendBlob(file, file.name, (progress) => (button.textContent = label + progress));
  });
  el.classList.add("ax-upload");
  el.append(button, input);
}

export default { render };
