"""Self-contained HTML pages, from Jinja templates that escape every value."""

from base64 import b64encode
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from vrail_pl._utils.text import printable
from vrail_pl.report.style import number, signed

TEMPLATES = Path(__file__).parent / "templates"


def data_url(image: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{b64encode(image).decode()}"


@cache
def environment(folder: Path) -> Environment:
    """For the templates in `folder`, and this package's own."""
    made = Environment(
        loader=FileSystemLoader([folder, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    made.filters.update(data_url=data_url, printable=printable, number=number, signed=signed)
    return made


def render_page(template: Path, **context: Any) -> str:
    """`template` may extend page.html, which needs a `title` and has a block named `body`."""
    return environment(template.parent).get_template(template.name).render(context)
