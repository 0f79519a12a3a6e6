"""What a browser sends, and a real OpenID Connect provider for it to visit."""

import json
import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2

from tests.rig import tools

CLIENT_ID, CLIENT_SECRET = "plait", "dummy-client-secret"


class Browser(httpx2.Client):
    """With a page of `url` open."""

    def __init__(self, url, **options):
        headers = {"Sec-Fetch-Site": "same-origin", **options.pop("headers", {})}
        super().__init__(base_url=url, headers=headers, trust_env=False, follow_redirects=True, timeout=60, **options)
        self.origin = url

    def request(self, *args, **options):
        """Tests that try every route without a sign-in reach the limit for one address."""
        while (response := super().request(*args, **options)).status_code == 429:
            time.sleep(0.01)
        return response

    def submit(self, path, **fields):
        return self.post(path, data=fields, headers={"Origin": self.origin})

    def use(self, link):
        return self.submit("/sign-in", secret=link.partition("#")[2])

    def who(self):
        return self.get("/api/me").json().get("member", {}).get("name")

    def at_provider(self, name, start="/sign-in/sso"):
        """Goes through the provider's forms. Returns the URL to which it then sends the browser back."""
        response = self.get(start, follow_redirects=False)
        while "/sign-in/callback?" not in (target := response.headers.get("location", "")):
            if target:
                response = self.get(response.url.join(target), follow_redirects=False)
            else:
                prompt = re.search(r'name="prompt" value="(\w+)"', response.text)
                assert prompt, response.text
                form = {"prompt": prompt[1], "login": name, "password": "any"}
                response = self.post(response.url, data=form, follow_redirects=False)
        return target


@contextmanager
def provider(folder, callback):
    """Gives its issuer URL."""
    client = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET, "redirect_uris": [callback]}
    command = [tools.node(), Path(__file__).with_name("oidc_provider.mjs"), tools.oidc_provider(), json.dumps(client)]
    with (
        (folder / "provider.log").open("w") as log,
        subprocess.Popen(command, env={"HOME": str(folder)}, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            yield next(line for line in process.stdout if line.startswith("http")).strip()
        finally:
            process.terminate()
