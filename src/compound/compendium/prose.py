"""Computed text for a notebook: sentences, numbers, tables and source code."""

import ast
import inspect
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

lazy from IPython.display import display


def show_markdown(text: str, metadata: Mapping[str, Any] | None = None) -> None:
    """Display Markdown exactly as given."""
    display({"text/markdown": text}, metadata=dict(metadata or {}), raw=True)


def say(text: str) -> None:
    """Show a paragraph of Markdown, so that its numbers come from the code."""
    show_markdown(inspect.cleandoc(text))


def num(value: float, digits: int = 3) -> str:
    r"""Round a number for prose or a table, outside any mathematics.

    >>> print(num(0.04567), num(0.5), num(1234.5), num(12), num(-2.5e-7), num(10**15))
    0.0457 0.500 1,234 12 $-2.50\times10^{-7}$ $10^{15}$
    """
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞" if value > 0 else "−∞"
    mantissa, power = f"{value:.{digits - 1}e}".split("e")
    exponent = int(power)
    if value == 0 or (isinstance(value, Integral) and exponent < 6):
        text = f"{int(value):,}"
    elif -4 <= exponent < 6:
        text = f"{value:,.{max(0, digits - 1 - exponent)}f}"
    elif value == float(f"1e{exponent}"):
        return f"$10^{{{exponent}}}$"
    else:
        return rf"${mantissa}\times10^{{{exponent}}}$"
    return text.replace("-", "−")


def literal(text: str) -> str:
    r"""Escape a user's text, so that Markdown shows it as it is.

    >>> print(literal("<b>$5</b>"))
    \<b\>\$5\<\/b\>
    """
    # A table escapes the bar itself, and elsewhere it means nothing.
    return re.sub(r"([!-/:-@\[-`{}~])", r"\\\1", " ".join(text.split()))


def markdown_table(columns: Mapping[str, Iterable[Any]], digits: int = 3) -> str:
    """Write columns as a Markdown table. Text is Markdown; numbers are rounded.

    >>> print(markdown_table({"rule": ["raw"], "risk": [1.0]}))
    | rule | risk |
    | :-- | --: |
    | raw | 1.00 |
    """

    def is_number(value: object) -> bool:
        return isinstance(value, Real) and not isinstance(value, bool)

    def shown(values: list[Any]) -> list[str]:
        """Give numbers of like size in one column the same decimals."""
        sizes = sorted(
            abs(v)
            for v in values
            if is_number(v) and not isinstance(v, Integral) and 0 < abs(v) < math.inf
        )
        if sizes and sizes[0] >= 1e-4 and sizes[-1] < min(1e6, 50 * sizes[0]):
            places = max(
                0,
                digits
                - 1
                - int(f"{sizes[len(sizes) // 2]:.{digits - 1}e}".split("e")[1]),
            )
            places = max(places, -math.floor(math.log10(sizes[0])))
            values = [
                f"{v:,.{places}f}".replace("-", "−")
                if is_number(v) and math.isfinite(v)
                else v
                for v in values
            ]
        return [
            num(v, digits) if is_number(v) else " ".join(str(v).split()) for v in values
        ]

    body = [list(values) for _, values in columns.items()]
    lines = [
        [str(name) for name in columns],
        ["--:" if any(map(is_number, values)) else ":--" for values in body],
        *zip(*map(shown, body), strict=True),
    ]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |"
        for line in lines
    )


def table(columns: Mapping[str, Iterable[Any]], digits: int = 3) -> None:
    """Show a table, from a mapping of headings to columns or from a DataFrame."""
    show_markdown(markdown_table(columns, digits))


def show_source(function: Callable[..., Any]) -> None:
    """Show the real source of a function or method, without its docstring."""
    source = textwrap.dedent(inspect.getsource(function))
    lines = source.splitlines()
    definition = ast.parse(source).body[0]
    if isinstance(definition, ast.FunctionDef) and ast.get_docstring(definition):
        docstring = definition.body[0]
        del lines[docstring.lineno - 1 : docstring.end_lineno]
    show_markdown("\n".join(["```python", *lines, "```"]))
