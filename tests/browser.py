import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

MARKUP = '</div><script>document.title = "run"</script><img src="x.png">'


@contextmanager
def browse(file):
    """Open a page in headless Chromium, and check that it asks for nothing else and logs no error."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        page, requests, errors = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(file.as_uri())
        yield page
        assert (requests, errors) == ([file.as_uri()], [])
        browser.close()
