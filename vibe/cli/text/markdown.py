"""Markdown that arrives in pieces. Finished blocks are parsed once, and styled only when they are looked at."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property, lru_cache, partial
from typing import TYPE_CHECKING

from vibe.cli.text.code import highlighted, pieces
from vibe.cli.text.lines import Line, Span, cells, indented, plain, split_lines

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

INLINE_ROLES = {"strong": "bold", "em": "italic", "s": "strike", "a": "link"}
NARROW = 76


class Block:
    """Lines that are made when first needed."""

    def __init__(self, make: Callable[[], list[Line]]) -> None:
        self._make = make

    @cached_property
    def lines(self) -> list[Line]:
        return self._make() or [Line()]


class Markdown:
    """`indent` stands before each line. `role` tints all the text. A table may be `width` cells wide."""

    def __init__(self, indent: str = "", role: str = "", width: int = NARROW) -> None:
        self._width = width
        self._indent = Span(indent)
        self._role = role
        self._settled: list[Block] = []
        self._settled_text = ""

    def blocks(self, text: str) -> list[Block]:
        """The blocks of `text`, which is cheapest when it extends the text of the last call."""
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        if not text.startswith(self._settled_text):
            self._settled, self._settled_text = [], ""
        rest = text[len(self._settled_text) :]
        lines = rest.split("\n")
        blocks = list(self._settled)
        settled_lines = 0
        for tokens in _children(_parser(inline=False).parse(rest)):
            start = (tokens[0].map or [0])[0]
            # Two whole lines tell what a block is, and so that those before it have ended.
            if start + 2 < len(lines):
                self._settled += blocks[len(self._settled) :]
                settled_lines = start
            for number, make in enumerate(_makers(tokens, self._width)):
                blocks.append(Block(partial(self._finish, make, gap=bool(blocks) and not number)))
        self._settled_text += "".join(f"{line}\n" for line in lines[:settled_lines])
        return blocks

    def _finish(self, make: Callable[[], list[Line]], *, gap: bool) -> list[Line]:
        lines = indented(make(), self._indent)
        for line in lines:
            line.fill = self._role or line.fill
        return [Line(), *lines] if gap else lines


def markdown_lines(text: str) -> list[Line]:
    return [line for block in Markdown().blocks(text) for line in block.lines]


@cache
def _parser(*, inline: bool) -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # HTML and link definitions would hide text, so they are shown as written.
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": 100}).enable(["table", "strikethrough"])
    return parser.disable(["reference"] if inline else ["reference", "inline"])


def _children(tokens: list["Token"]) -> Iterator[list["Token"]]:
    """Groups a flat list of tokens into the elements of its outermost level."""
    start = depth = 0
    for end, token in enumerate(tokens, 1):
        depth += token.nesting
        if not depth:
            yield tokens[start:end]
            start = end


def _makers(tokens: list["Token"], width: int = NARROW) -> list[Callable[[], list[Line]]]:
    head = tokens[0]
    if head.type == "table_open":
        return [partial(_table, tokens, width)]
    if head.type not in ("fence", "code_block"):
        return [partial(_element, tokens)]
    language = head.info.strip().partition(" ")[0].lower()
    code, (first, end) = head.content.removesuffix("\n"), head.map or (0, 0)
    unclosed = head.type == "fence" and end - first < code.count("\n") + 3
    return [partial(_code, piece, language) for piece in pieces(code, growing=unclosed)]


def _code(code: str, language: str) -> list[Line]:
    return indented(highlighted(code, language), Span("│ ", "rule"), Span("│ ", "rule"))


def _element(tokens: list["Token"]) -> list[Line]:
    head, inner = tokens[0], tokens[1:-1]
    match head.type:
        case "paragraph_open":
            return split_lines(_inline(inner[0].content))
        case "heading_open":
            return split_lines(_inline(inner[0].content, "heading" if head.tag in ("h1", "h2") else "bold"))
        case "bullet_list_open" | "ordered_list_open":
            first = int(head.attrs.get("start", 1))
            return [line for number, item in enumerate(_children(inner), first) for line in _item(item, number)]
        case "blockquote_open":
            return indented(_elements(inner), Span("▎ ", "muted"), Span("▎ ", "muted"))
        case "hr":
            return plain("─" * 40, "rule")
    return [line for make in _makers(tokens) for line in make()]


def _elements(tokens: list["Token"]) -> list[Line]:
    return [line for child in _children(tokens) for line in _element(child)] or [Line()]


def _item(tokens: list["Token"], number: int) -> list[Line]:
    """The marker and the indent are part of the text, so that a copied list is still a list."""
    marker = Span(f"{number}. ", "muted") if tokens[0].info else Span("- ", "muted")
    pad = Span(" " * len(marker.text))
    lines = _elements(tokens[1:-1])
    for index, line in enumerate(lines):
        lead = pad if index else marker
        if line.gutter:
            line.behind(lead, pad)
        else:
            lines[index] = Line(lead, *line.spans, verbatim=line.verbatim)
            lines[index].hang = (pad, *line.hang)
    return lines


def _table(tokens: list["Token"], room: int) -> list[Line]:
    rows: list[list[list[Span]]] = []
    for token in tokens:
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline":
            rows[-1].append(_inline(token.content, "bold" if len(rows) == 1 else ""))
    sizes = [[sum(cells(span.text) for span in cell) for cell in row] for row in rows]
    widths = [max(column) for column in zip(*sizes, strict=False)]
    if sum(widths) + 2 * len(widths) > room and len(rows) > 1:
        # Wrapped columns cannot be read, so a wide table becomes one record for each row.
        records = [[Line(*name, ": ", *cell) for name, cell in zip(rows[0], row, strict=False)] for row in rows[1:]]
        return [line for record in records for line in (Line(), *record)][1:]
    lines = []
    for row, row_sizes in zip(rows, sizes, strict=True):
        padded = [
            [*cell, Span(" " * (width - size + 2))] for cell, size, width in zip(row, row_sizes, widths, strict=False)
        ]
        lines.append(Line(*[span for cell in padded for span in cell][:-1]))
    lines.insert(1, Line(Span("  ".join("─" * width for width in widths), "rule")))
    return lines


@lru_cache(maxsize=2048)
def _inline(source: str, role: str = "") -> list[Span]:
    spans: list[Span] = []
    roles, address = [role], ""
    for token in _parser(inline=True).parseInline(source)[0].children or ():
        if token.nesting > 0:
            roles.append(INLINE_ROLES[token.tag])
            address = str(token.attrs.get("href", address))
        elif token.nesting < 0:
            roles.pop()
            if token.tag == "a" and spans[-1:] != [Span(address, " ".join([*roles, "link"]))]:
                spans.append(Span(f" ({address})", "muted"))
        elif token.type == "image":
            spans.append(Span(f"[image: {token.content}] ({token.attrs['src']})", "muted"))
        else:
            text = "\n" if token.type.endswith("break") else token.content
            spans.append(Span(text, " ".join([*roles, "code"] if token.type == "code_inline" else roles)))
    return spans
