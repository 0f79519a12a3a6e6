"""Which forge an address is on, and the member's sign-in for it."""

import os
import re
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2

from plait_integration.forges.addresses import Address
from plait_integration.forges.forge import Forge, tool_says
from plait_integration.forges.gitea import Gitea
from plait_integration.forges.github import GitHub
from plait_integration.forges.gitlab import GitLab
from plait_integration.git import Git, GitError
from plait_proto.errors import Kind, PlaitError, invalid

KINDS: dict[str, type[Forge]] = {
    "github": GitHub,
    "gitlab": GitLab,
    "gitea": Gitea,
    "forgejo": Gitea,
}
# These take ssh on port 443.
_SSH_HOSTS = {"ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}


def find(git: Git, address: Address, stack: ExitStack) -> Forge | None:
    """The forge, signed in if the member has a way to. `git` is the member's, and `stack` closes the connection."""
    if not address.host or (named := _setting(git, address, "forge").lower()) == "none":
        return None
    if named and named not in KINDS:
        raise invalid(f"plait.{address.host}.forge is {named!r}.", f"Set it to one of: {', '.join(KINDS)}, none.")
    sites = _sites(git, address)
    kinds = [KINDS[named]] if named else list(dict.fromkeys(KINDS.values()))
    client = stack.enter_context(_client(git, sites[0]))
    for site, kind in ((site, kind) for site in sites for kind in kinds):
        depth = path_on(site, address).count("/")
        if depth == 1 or (depth > 1 and kind.has_subgroups):
            known = any(re.fullmatch(each.hosts, site.authority) for each in kinds)
            try:
                if known and not re.fullmatch(kind.hosts, site.authority):
                    continue
                if (
                    known
                    or (named and len(sites) == 1)
                    or kind.recognises(client.get(site.url + kind.probe, timeout=5))
                ):
                    forge = kind(site, client)
                    break
            except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError):  # the last, from a name such as a..b
                return None
    else:
        return None
    _sign_in(git, forge, address)
    return forge


def path_on(site: Address, address: Address) -> str:
    """A repository's name. Over HTTP, the sub-path of the site comes before it."""
    return address.path.removeprefix(f"{site.path}/") if address.is_http else address.path


def _setting(git: Git, address: Address, name: str) -> str:
    return git.text("config", "--default=", "--get", f"plait.{address.host}.{name}")


def _sites(git: Git, address: Address) -> list[Address]:
    """Where the forge's pages may be."""
    if url := _setting(git, address, "url"):
        if not (site := Address.parse(url.rstrip("/"))).is_http:
            raise invalid(f"plait.{address.host}.url is not an HTTP URL.", "Set it to the forge's front page.")
        return [site]
    if not address.is_http:
        return [Address.parse(f"https://{web_host(git, address)}")]
    folders = address.path.split("/")
    return [Address.parse("/".join([address.origin, *folders[:count]])) for count in range(max(len(folders) - 1, 1))]


def web_host(git: Git, address: Address) -> str:
    """An ssh host may be an alias, such as one for each account."""
    host = address.host
    if "ssh" in address.scheme and not any(re.fullmatch(kind.hosts, host) for kind in KINDS.values()):
        ssh = git.env.get("GIT_SSH_COMMAND") or git.text("config", "--default=ssh", "--get", "core.sshCommand")
        said = tool_says("sh", "-c", f'{ssh} -G -- "$0"', host, env={})
        host = next(iter(re.findall(r"^hostname ([\w.-]+)$", said, re.M)), host)
    return _SSH_HOSTS.get(host, host)


def _client(git: Git, site: Address) -> httpx2.Client:
    """With the authority and the proxy that the member's git uses for the site."""

    def setting(name: str, *form: str) -> str:
        return os.fsdecode(git.run("config", *form, "--get-urlmatch", name, site.url, ok=(0, 1, 128)).stdout).strip()

    authority = git.env.get("GIT_SSL_CAINFO") or setting("http.sslCAInfo", "--type=path")
    proxy = "" if site.is_loopback else setting("http.proxy")
    try:
        return httpx2.Client(
            verify=ssl.create_default_context(cafile=Path(git.cwd, authority)) if authority else True,
            proxy=(proxy if "://" in proxy else f"http://{proxy}") if proxy else None,
            trust_env=not site.is_loopback,
            headers={"Accept": "application/json", "User-Agent": "plait"},
            timeout=30,
        )
    except (OSError, ValueError, ImportError, httpx2.InvalidURL):
        hint = "Check git's http.sslCAInfo and http.proxy, and HTTPS_PROXY. The proxy must speak HTTP."
        raise invalid(f"The certificate file or the proxy for {site.host} cannot be used.", hint) from None


def _sign_in(git: Git, forge: Forge, address: Address) -> None:
    headers = forge.api.client.headers
    for user, secret in _sign_ins(git, forge, address):
        if not secret or secret in forge.api.secrets:
            continue
        forge.api.secrets.add(secret)
        if (value := forge.authorization(user, secret)).isascii() and value.isprintable():
            headers["Authorization"] = value
            try:
                forge.account = forge.whoami()
                return
            except PlaitError as error:
                if error.kind == Kind.UNAVAILABLE:
                    raise
                forge.turned_away = error.message
                del headers["Authorization"]


def _sign_ins(git: Git, forge: Forge, address: Address) -> Iterator[tuple[str, str]]:
    """What is particular to this remote comes first, so that the account is the one that pushes."""
    site = forge.site
    asked = address if address.origin == site.origin else site
    yield asked.user, asked.password
    if site.scheme == "https" or site.is_loopback:
        yield "", forge.tool_token()
    question = f"url={asked.url}\n" + (f"username={asked.user}\n" if asked.user.isprintable() and asked.user else "")
    with suppress(GitError):
        answer = dict(re.findall(r"^(\w+)=(.*)", git.text("credential", "fill", input=os.fsencode(question)), re.M))
        yield answer.get("username", ""), answer.get("password", "")
    yield asked.user, asked.user_as_token
