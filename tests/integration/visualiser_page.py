"""The visualiser's page, as its tests use it."""

from harness import wait_until


class Visualiser:
    def __init__(self, browser, daemon=None):
        """Without a daemon, the browser is on its way to the page already."""
        self.browser = browser
        if daemon:
            browser.open(f"http://{daemon.admin_address}/visualiser")
        self.wait_for_text()

    def wait_for_text(self):
        self.browser.wait_for("#javascript", "(")
        return self.browser.value("#source")

    def run(self, source=None):
        """Returns what the page says of the run."""
        if source is not None:
            self.browser.paste("#source", source)
        self.browser.click("#run")
        wait_until(lambda: not self.browser.texts("#stop"), "the run")
        return self.browser.text("#outcome")

    def queues(self):
        """The entries of each queue that has any."""
        script = """Object.fromEntries([...document.querySelectorAll(".queue:has(.entry)")].map(
            (lane) => [
                lane.dataset.queue,
                [...lane.querySelectorAll(".entry code")].map((code) => code.textContent),
            ]))"""
        return self.browser.evaluate(script)

    def outputs(self):
        script = """[...document.querySelectorAll(".output ol")]
            .map((list) => [...list.children].map((line) => line.textContent))"""
        return self.browser.evaluate(script)

    def go_to_output(self, text):
        number = self.browser.texts(".output.chosen li").index(text) + 1
        self.browser.click(f".output.chosen li:nth-child({number})")

    def marked(self, mark):
        """The numbers of the scenario's lines that have this mark."""
        script = """[...document.getElementById("source-lines").children]
            .flatMap((row, index) => (row.classList.contains(arguments[0]) ? [index + 1] : []))"""
        return self.browser.evaluate(script, mark)

    def is_in_view(self, selector):
        """Whether the middle of the element is in the window, and neither covered nor clipped."""
        script = """(node => {
            const {x, y, width, height} = node.getBoundingClientRect();
            const top = document.elementFromPoint(x + width / 2, y + height / 2);
            return node.contains(top) || (top?.id === "source" && node.closest("#editor") !== null);
        })(document.querySelector(arguments[0]))"""
        return self.browser.evaluate(script, selector)
