"""A stock JupyterLab in headless Chromium, 1366 pixels wide. Other network requests are blocked.

with Lab(directory) as lab:
    notebook = lab.run("import acl_explore as ax; ax.explore()")   # or lab.open(path).run_all()
    with notebook.redraw():
        notebook.widget().locator(".noUi-handle").first.press("ArrowRight")
    assert not notebook.errors()
"""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import nbformat

from acl_explore.commands.lab import NO_DELAY_OPTION

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
AVAILABLE = bool(CHROMIUM and find_spec("playwright"))
TIMEOUT_SECONDS = 180

_PANEL = "jupyterapp.shell.currentWidget"
_KERNEL = f"{_PANEL}?.sessionContext?.session?.kernel"
_IS_IDLE = f"() => window.jupyterapp && {_KERNEL}?.status === 'idle'"
_FRAMES = "[...document.querySelectorAll('.ax-picture')].map(p => p.dataset.frame).join()"
_SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
}
_NO_WINDOWING = {"@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"}}
_JUPYTER_DIRECTORIES = {
    "JUPYTER_CONFIG_DIR": "config",
    "JUPYTER_DATA_DIR": "data",
    "JUPYTER_RUNTIME_DIR": "runtime",
    "JUPYTERLAB_SETTINGS_DIR": "settings",
    "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
    "IPYTHONDIR": "ipython",
}


def _read_server_url(home):
    """Return None until the server has written its whole information file."""
    with suppress(StopIteration, json.JSONDecodeError):
        return json.loads(next(home.glob("runtime/jpserver-*.json")).read_text())["url"]


class Lab:
    """Serves `directory` on 127.0.0.1, with settings and runtime files in a temporary directory."""

    def __init__(self, directory, height=900, env=None, renders_all_cells=True):
        self.directory, self.height, self.env = Path(directory), height, env or {}
        self.settings = _SETTINGS | (_NO_WINDOWING if renders_all_cells else {})
        self._page_count = 0

    def __enter__(self):
        from playwright.sync_api import sync_playwright

        with ExitStack() as stack:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self._start_server(home, stack)
            playwright = stack.enter_context(sync_playwright())
            self.browser = playwright.chromium.launch(executable_path=CHROMIUM)
            stack.callback(self.browser.close)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._exit_stack.close()

    def _start_server(self, home, stack):
        for name, values in self.settings.items():
            path = home / "settings" / f"{name.replace(':', '/')}.jupyterlab-settings"
            path.parent.mkdir(parents=True)
            path.write_text(json.dumps(values))
        self.token = secrets.token_hex(16)
        directories = {key: str(home / name) for key, name in _JUPYTER_DIRECTORIES.items()}
        options = [
            *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"),
            NO_DELAY_OPTION,
            "--LabApp.expose_app_in_browser=True",
            "--LabApp.extension_manager=readonly",
            f"--ServerApp.root_dir={self.directory}",
        ]
        log = stack.enter_context((home / "log").open("w"))
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *options],
            env=os.environ | directories | self.env | {"JUPYTER_TOKEN": self.token},
            stdout=log,
            stderr=log,
        )
        stack.callback(server.wait)
        stack.callback(server.terminate)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (url := _read_server_url(home)):
            assert server.poll() is None and time.monotonic() < deadline, (home / "log").read_text()
            time.sleep(0.1)
        self.url = url

    def open(self, path):
        """Open a notebook of the served directory in a new page, and wait for its kernel."""
        self._page_count += 1
        page = self.browser.new_page(viewport={"width": 1366, "height": self.height})
        page.set_default_timeout(TIMEOUT_SECONDS * 1000)
        notebook = Notebook(page, self.directory / path)
        page.route(lambda url: not url.startswith((self.url, "blob:")), notebook.block_request)
        name = notebook.path.relative_to(self.directory).as_posix()
        page.goto(f"{self.url}lab/workspaces/w{self._page_count}/tree/{name}?token={self.token}")
        page.wait_for_function(_IS_IDLE)
        return notebook

    def run(self, *cells):
        """Create a notebook with these code cells, open it and run it."""
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c in cells])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        name = f"notebook{self._page_count}.ipynb"
        nbformat.write(notebook, self.directory / name)
        return self.open(name).run_all()


class Notebook:
    """An open notebook. `page` is its Playwright page."""

    def __init__(self, page, path):
        self.page, self.path, self._errors = page, path, []
        page.on("pageerror", lambda error: self._errors.append(f"page: {error}"))

    def block_request(self, route):
        self._errors.append(f"network: {route.request.url}")
        route.abort()

    def execute_command(self, name, **arguments):
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(script, [name, arguments])

    def run_all(self):
        self.execute_command("notebook:run-all-cells")
        self.page.wait_for_function(
            "() => [...document.querySelectorAll('.jp-OutputArea-output')]"
            ".every(output => !output.textContent.startsWith('Loading widget'))"
            " && [...document.querySelectorAll('.ax-live')]"
            ".every(widget => widget.querySelector('[data-frame]'))"
        )
        return self

    def run_source(self, source):
        """Replace the source of the only cell, and run it. This is quicker than a new kernel."""
        script = f"source => {_PANEL}.content.model.cells.get(0).sharedModel.setSource(source)"
        self.page.evaluate(script, source)
        return self.run_all()

    def evaluate_python(self, expression):
        """Return the JSON value of an expression in the notebook's kernel."""
        script = f"""async (code) => (await {_KERNEL}.requestExecute(
            {{code: '', silent: true, user_expressions: {{value: code}}}}).done).content"""
        code = f"__import__('json').dumps({expression}).encode().hex()"
        reply = self.page.evaluate(script, code)["user_expressions"]["value"]
        assert reply["status"] == "ok", reply
        return json.loads(bytes.fromhex(reply["data"]["text/plain"].strip("'")))

    @contextmanager
    def redraw(self):
        """At the end of the block, wait for a new frame and an idle kernel."""
        before = self.page.evaluate(_FRAMES)
        yield
        self.page.wait_for_function(f"before => {_FRAMES} !== before", arg=before)
        self.page.wait_for_function(_IS_IDLE)

    def widget(self, index=0):
        return self.page.locator(".ax-live").nth(index)

    def open_tab(self, name, widget_index=0):
        with self.redraw():
            self.widget(widget_index).locator(".ax-tabs").get_by_text(name, exact=True).click()

    def select_option(self, selector, label):
        with self.redraw():
            self.page.locator(f"{selector} select").first.select_option(label=label)

    def enter_text(self, selector, text):
        field = self.page.locator(f"{selector} input").first
        with self.redraw():
            field.fill(text)
            field.press("Enter")

    def upload_file(self, label, path):
        with self.page.expect_file_chooser() as chooser:
            self.page.get_by_role("button", name=label).click()
        with self.redraw():
            chooser.value.set_files(path)

    def click_panel(self, key, x=0.5, y=0.5, index=0):
        """Click a panel that has this key, at fractions of its width and height."""
        panel = self.page.locator(f'[data-key="{key}"]').nth(index)
        box = panel.bounding_box()
        with self.redraw():
            panel.click(position={"x": box["width"] * x, "y": box["height"] * y})

    def set_theme(self, name):
        """`name` is "Light" or "Dark"."""
        self.execute_command("apputils:change-theme", theme=f"JupyterLab {name}")
        selector = f'body[data-jp-theme-name="JupyterLab {name}"]'
        self.page.wait_for_selector(selector, state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def errors(self):
        """Return visible tracebacks and widget errors, script errors and blocked requests."""
        outputs = self.page.locator(".jp-OutputArea-output:visible")
        failed = outputs.filter(has_text=re.compile("Traceback|Error displaying|javascript error"))
        return [*self._errors, *failed.all_inner_texts()]

    def close(self):
        self.page.evaluate(f"() => {_PANEL}.sessionContext.shutdown()")
        self.page.close()
