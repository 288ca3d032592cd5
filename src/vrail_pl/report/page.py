"""Self-contained HTML pages, from Jinja templates that escape every value."""

from base64 import b64encode
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from vrail_pl._utils.text import printable

TEMPLATES = Path(__file__).parent / "templates"


def data_url(image: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{b64encode(image).decode()}"


def render_page(template: Path, **context: Any) -> str:
    """`template` may extend page.html, which needs a `title` and has a block named `body`."""
    environment = Environment(
        loader=FileSystemLoader([template.parent, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(data_url=data_url, printable=printable)
    return environment.get_template(template.name).render(context)
