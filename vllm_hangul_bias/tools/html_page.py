"""Render one self-contained page. A template extends `base.html`, which has the style."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def render_page(template: str, **values: Any) -> str:
    """Return the page. Every value is escaped; pass data to a script through `|tojson`."""
    environment = Environment(
        loader=PackageLoader("vllm_hangul_bias.tools"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values)
