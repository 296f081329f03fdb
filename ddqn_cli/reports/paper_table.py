"""The table of games by methods that a paper prints, as Markdown and as LaTeX."""

import re
import statistics
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from ddqn_cli.config.units import format_score
from ddqn_cli.envs.published import published_scores
from ddqn_cli.reports.caveats import about_published, caveats
from ddqn_cli.reports.study import Result, Study, aggregates_of, capped_in, published_label
from ddqn_cli.reports.tables import MARK_LEGEND, brief, marked, percent, printable

_LEGEND = "Each cell is the mean score over seeds, with their standard deviation."
_BEST_LEGEND = " The best of a game's methods is in bold."
_AGGREGATES_LEGEND = "The last rows are of human-normalised scores, with 95% bootstrap intervals."
_LATEX_ESCAPES = {char: f"\\{char}" for char in "#%&_{}"} | {
    "$": r"\(\$\)",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # or a row that begins with it is taken for an argument of the line break
    "*": "{*}",
    "`": r"\texttt{\char18}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


class Cell(NamedTuple):
    text: str
    is_best: bool = False


class PaperTable(NamedTuple):
    header: list[Cell]
    games: list[list[Cell]]
    aggregates: list[list[Cell]]
    notes: list[str]


def paper_table(study: Study) -> PaperTable:
    results = {(each.scope, each.variant.label): each for each in study.results}
    games = list(dict.fromkeys(game for game, _ in results))
    ranked = {label for _, label in results}
    variants = (each.label for part in study.comparisons for each in part.variants)
    methods = [label for label in dict.fromkeys(variants) if label in ranked]
    others = {game: _others(study, game) for game in games}
    columns = ["Random", "Human", *map(published_label, study.published)]
    columns = [name for name in columns if any(name in each for each in others.values())]
    rows = [
        [
            Cell(game),
            *(Cell(others[game].get(name, "")) for name in columns),
            *(_score(results.get((game, method)), len(methods) > 1) for method in methods),
        ]
        for game in games
    ]
    aggregates = _aggregate_rows(study, columns, methods)
    notes = [_LEGEND + _BEST_LEGEND * (len(methods) > 1), *[_AGGREGATES_LEGEND] * bool(aggregates)]
    notes += [MARK_LEGEND] if any(capped_in(each.runs) for each in study.results) else []
    notes += [*caveats(study), *about_published(study)]
    return PaperTable([Cell(x) for x in ("Game", *columns, *methods)], rows, aggregates, notes)


def _others(study: Study, game: str) -> dict[str, str]:
    known = published_scores(game) or {}
    scores = {name.title(): known[name] for name in ("random", "human") if known}
    scores |= {label: score for label, (score,) in study.published_scores([game]).items()}
    return {name: format_score(score) for name, score in scores.items()}


def _score(result: Result | None, has_rivals: bool) -> Cell:
    if result is None:
        return Cell("")
    scores = [run.score or 0.0 for run in result.runs]
    spread = f" ± {format_score(statistics.stdev(scores))}" if len(scores) > 1 else ""
    mean = marked(format_score(result.estimate.value), capped_in(result.runs))
    return Cell(mean + spread, has_rivals and result.rank == 1)


def _aggregate_rows(
    study: Study, columns: Sequence[str], methods: Sequence[str]
) -> list[list[Cell]]:
    atari = study.comparisons[0]
    if len(games := atari.shared_games) < 2:
        return []
    texts = {
        each.label: {x: brief(y) for x, y in row.items()} for each, row in atari.aggregates.items()
    }
    theirs = {
        label: {name: percent(value) for name, value in aggregates_of(games, scores).items()}
        for label, scores in study.published_scores(games).items()
    }
    return [
        [
            Cell(name[0].upper() + name[1:]),
            *(Cell(theirs.get(column, {}).get(name, "")) for column in columns),
            *(Cell(texts.get(method, {}).get(name, "")) for method in methods),
        ]
        for name in next(iter(texts.values()))
    ]


def as_markdown(table: PaperTable) -> bytes:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$#!@:]", r"\\\g<0>", printable(text))

    def line(cells: Sequence[Cell]) -> str:
        texts = (f"**{escaped(text)}**" if is_best else escaped(text) for text, is_best in cells)
        return f"| {' | '.join(texts)} |"

    rule = "|:--|" + "--:|" * (len(table.header) - 1)
    lines = [line(table.header), rule, *map(line, table.games + table.aggregates), ""]
    return "\n".join([*lines, *(f"- {escaped(note)}" for note in table.notes), ""]).encode()


def as_latex(table: PaperTable) -> bytes:
    """A whole document, which needs only the packages that come with LaTeX itself."""

    def escaped(text: str) -> str:
        text = "".join(_LATEX_ESCAPES.get(char, char) for char in printable(text))
        return re.sub("-(?=-)", "-{}", text)  # or two would become a dash

    def lines(*rows: Sequence[Cell]) -> list[str]:
        texts = (
            [rf"\textbf{{{escaped(text)}}}" if is_best else escaped(text) for text, is_best in row]
            for row in rows
        )
        return [*(" & ".join(row) + r" \\" for row in texts), r"\hline"] if rows else []

    body = [
        r"\begin{document}",
        r"\sbox0{%",
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        r"\hline",
        *lines(table.header),
        *lines(*table.games),
        *lines(*table.aggregates),
        r"\end{tabular}}",
        r"% The table shrinks until it fits the page.",
        r"\ifdim\wd0>\textwidth \sbox0{\resizebox{\textwidth}{!}{\usebox0}}\fi",
        r"\ifdim\ht0>0.45\textheight \sbox0{\resizebox{!}{0.45\textheight}{\usebox0}}\fi",
        r"\noindent\usebox0\par\bigskip\footnotesize\raggedright",
        *(rf"{escaped(note)}\par" for note in table.notes),
        r"\end{document}",
    ]
    unusual = sorted({char for line in body for char in line if not char.isascii()})
    preamble = [r"\documentclass{article}", r"\usepackage[margin=2cm]{geometry}"]
    preamble += [r"\usepackage{graphicx}", r"\pagestyle{empty}", *map(_declared, unusual)]
    return "\n".join([*preamble, *body, ""]).encode()


def _declared(char: str) -> str:
    """How pdfLaTeX is to print a character that its fonts may lack. Other engines need no help."""
    letter, *accents = list(unicodedata.normalize("NFD", char))
    greek = re.fullmatch(r"GREEK SMALL LETTER (?!OMICRON)(\w+)", unicodedata.name(char, ""))
    if greek:
        form = rf"\ensuremath{{\{greek[1].lower().replace('lamda', 'lambda')}}}"
    elif letter.isascii() and len(accents) == 1 and accents[0] in _ACCENTS:
        form = rf"\{_ACCENTS[accents[0]]}{{{letter}}}"
    else:
        form = f"[U+{ord(char):04X}]"
    declare = r"\DeclareUnicodeCharacter"
    return rf"\ifdefined{declare}{declare}{{{ord(char):04X}}}{{{form}}}\fi"
