"""Tables that fit a page, and need no package but booktabs. Lengths are in points."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from vqagen.core.tables.table import Printed, Table, columns_that_fit, folded

_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_ESCAPES |= {character: f"\\{character}" for character in "&%$#_{}"}
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi "
    "pi rho sigma tau upsilon phi chi psi omega"
)
_ESCAPES |= {letter: f"$\\{name}$" for letter, name in zip("αβγδεζηθικλμνξπρστυφχψω", _GREEK.split(), strict=True)}
_LAST_LATIN = "\u017f"

# The article class has the narrowest text of the usual ones, and a two-column paper has the narrowest columns.
_PAGE_WIDTH, _COLUMN_WIDTH, _PAGE_LINES = 345, 218, 42
_GAP = 8
_LABEL_LETTERS, _FOLDED_LETTERS, _HEADER_LETTERS = 34, 20, 12
# LaTeX can hold back only so many tables while it looks for a page for them.
_MOST_WAITING = 12


class _Box(NamedTuple):
    code: str
    width: float
    lines: int = 1


def _escaped(text: str) -> str:
    return "".join(_ESCAPES.get(character, character) for character in text)


def _width(text: str) -> float:
    """At least what Computer Modern takes at 9 pt."""

    def of(character: str) -> float:
        if character in " .,[]()ijlf'-":
            return 3.1
        if character in "rst_":
            return 3.7
        if character.isdigit() or character in "acegovxyz":
            return 4.9
        return 5.2 if character in "bdhknpqu" else 9.6 if character in "MW" else 7.8

    return sum(map(of, text))


def _piled(boxes: list[_Box], side: str, anchor: str) -> _Box:
    if len(boxes) == 1:
        return boxes[0]
    lines = r"\\".join(box.code for box in boxes)
    code = rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{lines}\end{{tabular}}"
    return _Box(code, max(box.width for box in boxes), len(boxes))


def _wrapped(text: str, letters: int, side: str, anchor: str) -> _Box:
    return _piled([_Box(_escaped(line), _width(line)) for line in folded(text, letters)], side, anchor)


def _with_minus(text: str) -> str:
    return re.sub(r"-(?=\d)", "$-$", _escaped(text))


def _figure(cell: Printed, is_stacked: bool) -> _Box:
    def width(text: str) -> float:
        return _width(text) + 4.2 * text.count("-")

    value = _Box(_with_minus(cell.value), width(cell.value))
    if cell.is_best:
        value = _Box(rf"\textbf{{{value.code}}}", 1.15 * value.width)
    if not cell.spread:
        return value
    spread = _Box(rf"\spread{{{_with_minus(cell.spread)}}}", 0.83 * width(cell.spread))
    if is_stacked:
        return _piled([value, spread], "r", "t")
    return _Box(f"{value.code} {spread.code}", value.width + _width(" ") + spread.width)


def _boxes(table: Table, is_stacked: bool, letters: int) -> list[list[_Box]]:
    labels = table.label_columns

    def box(at: int, cell: Printed, source: object) -> _Box:
        if isinstance(source, str):
            return _wrapped(cell.value, letters, "l" if at < labels else "r", "t")
        return _figure(cell, is_stacked)

    header = [_wrapped(name, _HEADER_LETTERS, "l" if at < labels else "r", "b") for at, name in enumerate(table.header)]
    rows = zip(table.printed(), table.rows, strict=True)
    return [header, *([box(at, cell, sources[at]) for at, cell in enumerate(cells)] for cells, sources in rows)]


def _widths(rows: list[list[_Box]]) -> list[float]:
    return [_GAP + max(box.width for box in column) for column in zip(*rows, strict=True)]


def _pages(header: list[_Box], rows: list[list[_Box]]) -> Iterator[list[list[_Box]]]:
    def lines(some: list[list[_Box]]) -> int:
        return sum(max(box.lines for box in row) for row in some)

    page = [header]
    for row in rows:
        if len(page) > 1 and lines([*page, row]) > _PAGE_LINES:
            yield page
            page = [header]
        page.append(row)
    yield page


def _pieces(table: Table) -> Iterator[list[list[_Box]]]:
    """Where it is too wide, intervals go under their values, then long names are folded, and then it is divided."""
    for is_stacked, letters in ((False, _LABEL_LETTERS), (True, _LABEL_LETTERS), (True, _FOLDED_LETTERS)):
        boxes = _boxes(table, is_stacked, letters)
        groups = columns_that_fit(_widths(boxes), table.label_columns, _PAGE_WIDTH + _GAP)
        if len(groups) == 1:
            break
    for group in groups:
        header, *rows = ([row[at] for at in group] for row in boxes)
        yield from _pages(header, rows)


def _float(rows: list[list[_Box]], labels: int, caption: str, label: str) -> str:
    # The starred kind spans both columns of a two-column paper, and is the same as the plain one in any other.
    kind = "table" if sum(_widths(rows)) - _GAP <= _COLUMN_WIDTH else "table*"
    header, *body = (" & ".join(box.code for box in row) + r" \\" for row in rows)
    lines = [
        rf"\begin{{{kind}}}[tp]",
        r"\centering\fontsize{9}{11}\selectfont\def\spread#1{{\fontsize{7}{8}\selectfont #1}}",
        rf"\setlength{{\tabcolsep}}{{{_GAP // 2}pt}}\setlength{{\belowcaptionskip}}{{4pt}}",
        rf"\caption{{{_escaped(' '.join(caption.split()))}}}",
        rf"\label{{tab:{label}}}",
        rf"\begin{{tabular}}{{@{{}}{'l' * labels}{'r' * (len(rows[0]) - labels)}@{{}}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def _caption(table: Table) -> str:
    cells = [cell for row in table.printed() for cell in row]
    sentences = [f"{table.title}.", *table.notes]
    if any(cell.spread.startswith("[") for cell in cells):
        sentences.append("Brackets give 95% intervals.")
    if any(cell.is_best for cell in cells):
        sentences.append("The best model's value is in bold.")
    return " ".join(sentences)


def for_latex(tables: list[Table]) -> str:
    parts = [r"% Needs \usepackage{booktabs}."]
    uses: Counter[str] = Counter()
    for table in tables:
        stem = table.label or re.sub(r"[^a-z0-9]+", "-", table.title.partition(" (")[0].lower()).strip("-")
        for number, rows in enumerate(_pieces(table)):
            if uses and uses.total() % _MOST_WAITING == 0:
                parts.append(r"\clearpage")
            uses[stem] += 1
            label = stem if uses[stem] == 1 else f"{stem}:{uses[stem]}"
            caption = f"{table.title}, continued." if number else _caption(table)
            parts.append(_float(rows, table.label_columns, caption, label))
    if max("".join(parts)) > _LAST_LATIN:
        parts.insert(1, "% Some names are not in Latin letters. Use XeLaTeX and a font that has them, or rename them.")
    return "\n".join(parts)
