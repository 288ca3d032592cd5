"""Recognising credentials, and keeping them out of whatever is stored or shown."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

HIDDEN = "<credential>"
VARIABLE = re.compile(r"\$\{([A-Z_][A-Z0-9_]*)\}")

# Names are matched as lower-case words joined by underscores.
_PASSWORD_NAME = re.compile(
    r"pass(word|wd|phrase|code)|credential|authori[sz]ation"
    r"|(^|_)(api|app|access|account|auth|client|encryption|licen[sc]e|private|secret|signing"
    r"|subscription)_?(key|token|secret)|apikey"
)
# Games have tokens and secrets too, which are mostly numbers.
_TOKEN_NAME = re.compile(
    r"(token|secrets?|cookies?|(^|_)(auth|bearer|jwt|dsn|pat|pass|pwd|webhook(_url)?))$"
)
# These hold a credential only if the value looks random.
_KEY_NAME = re.compile(r"(^|_)(key|token|secret|auth|sig|signature|session)s?(_|$)")
_ABOUT_ONE = re.compile(
    r"_(file|path|dir|name|env|var|type|length|size|count)$|^(use|has|is|n|num|max|min)_"
    r"|(^|_)(pad|eos|bos|unk|sep|cls|mask|start|stop|end)_token"
)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.~-]{16,}")
# Under any name: a password in an address, an HTTP header's value, and well-known formats.
_IN_TEXT = re.compile(
    r"(?<=://)[^\s/:@]*:(?P<password>[^\s/]+)(?=@)|(?<=://)(?P<user>[\w-]{20,})(?=@)"
    r"|\bBearer (?P<header>[\w+/=.~-]{8,})"
    r"|\b(?P<known>(?:sk-|gh[opsu]_|github_pat_|glpat-|hf_|xox[abp]-|wandb_v1_|AIza)[\w-]{20,}"
    r"|AKIA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)"
    r"|(?P<pem>-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]+-----END [A-Z ]*PRIVATE KEY-----)"
)
# In a query, a connection string or a command line.
_ASSIGNMENT = re.compile(r"(?<![\w-])(?P<name>[\w-]{1,40})=(?P<value>[^\s&;,'\"]+)")
_SHORTEST_TRACKED = 4  # Shorter ones would match ordinary words and numbers in a message.

_seen: set[str] = set()


def is_credential(name: object, value: Any) -> bool:
    """Whether `value`, as the argument called `name`, is a credential."""
    if not isinstance(name, str) or isinstance(value, bool | float | None) or value == "":
        return False
    pattern = _matching_pattern(name)
    if not isinstance(value, str):
        return pattern is _PASSWORD_NAME
    return bool(_RANDOM.fullmatch(value) if pattern is _KEY_NAME else pattern)


def hidden(value: Any, names: tuple[object, ...] = ()) -> Any:
    """Plain data with `HIDDEN` for each credential. References to variables stay.

    Args:
        value: Text, a number, or lists and dicts of them.
        names: The keys under which `value` lies.
    """
    if isinstance(value, dict):
        return {key: hidden(entry, (*names, key)) for key, entry in value.items()}
    if isinstance(value, list):
        # A header may be a pair, and a command line has a flag before its value.
        before = [x if _is_label(x) else None for x in [None, *value]]
        return [hidden(x, (*names, label)) for label, x in zip(before, value, strict=False)]
    if not isinstance(value, str | int):
        return value
    is_reference = isinstance(value, str) and VARIABLE.search(value)
    if not is_reference and any(is_credential(name, value) for name in names):
        return _tracked(str(value))
    return _hidden_in_text(value) if isinstance(value, str) else value


def redacted(text: str) -> str:
    """`text` without any credential that `hidden` has met in this process."""
    for credential in sorted(_seen, key=len, reverse=True):
        text = text.replace(credential, HIDDEN)
    return text


@contextmanager
def redacted_errors() -> Iterator[None]:
    """Take credentials out of an exception and its causes, which often quote arguments."""
    try:
        yield
    except Exception as error:
        pending: list[BaseException | None] = [error]
        done = set()
        while pending:
            if (link := pending.pop()) is not None and id(link) not in done:
                done.add(id(link))
                link.args = tuple(redacted(x) if isinstance(x, str) else x for x in link.args)
                pending += link.__cause__, link.__context__
        raise


@lru_cache(maxsize=1024)
def _matching_pattern(name: str) -> re.Pattern[str] | None:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).lower().rstrip("_0123456789")
    if _ABOUT_ONE.search(words):
        return None
    return next((x for x in (_PASSWORD_NAME, _TOKEN_NAME, _KEY_NAME) if x.search(words)), None)


def _is_label(entry: Any) -> bool:
    return isinstance(entry, str) and bool(re.fullmatch(r"--[\w-]+|Authorization|X-[\w-]+", entry))


def _hidden_in_text(text: str) -> str:
    def hide(match: re.Match[str]) -> str:
        part = match.lastgroup or 0
        is_harmless = part == "value" and not is_credential(match["name"], match[part])
        if is_harmless or VARIABLE.search(match[part]):
            return match[0]
        return match[0].removesuffix(match[part]) + _tracked(match[part])

    return _ASSIGNMENT.sub(hide, _IN_TEXT.sub(hide, text))


def _tracked(credential: str) -> str:
    if len(credential) >= _SHORTEST_TRACKED and HIDDEN not in credential:
        # A message may quote it as Python does, or leave out the "Bearer" before it.
        _seen.update([credential, repr(credential)[1:-1], credential.removeprefix("Bearer ")])
    return HIDDEN
