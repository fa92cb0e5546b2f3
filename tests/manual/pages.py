"""The manual's pages, and the examples in them, as a Markdown parser sees them."""

import functools
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]


@dataclass(frozen=True)
class Block:
    """Its name is a link to its section, as in "data.md#streams", and the page alone under the title.

    A section's second block in one language has ":2" appended.
    """

    name: str
    language: str
    page: Path
    line: int
    text: str

    def __str__(self):
        return self.name

    @property
    def code(self):
        """With generated data in the place of Fashion-MNIST."""
        return self.text.replace("/usr/share/datasets/fashion-mnist", "data")

    @property
    def commands(self):
        """Those of a shell, each on one line and without its comment."""
        lines = re.sub(r"\s*\\\n\s*", " ", self.code).splitlines()
        return [command for line in lines if (command := " ".join(re.sub(r"(^|\s)# .*", "", line).split()))]

    def run(self, **names):
        """Runs Python with these names given, and returns all that it then has. Tracebacks show the page."""
        exec(compile("\n" * (self.line - 1) + self.code, self.page, "exec"), names)
        return names


@functools.cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def name_of(page):
    return str(page.relative_to(ROOT)).removeprefix("docs/")


def anchor_of(heading):
    """GitHub's, from a heading's inline token."""
    words = "".join(child.content for child in heading.children)
    return re.sub(r"[^\w\- ]", "", words.lower()).replace(" ", "-")


def _blocks_of(page):
    tokens, section, seen = tokens_of(page), name_of(page), Counter()
    for index, token in enumerate(tokens):
        if token.type == "heading_open" and token.tag != "h1":
            section = f"{name_of(page)}#{anchor_of(tokens[index + 1])}"
        elif token.type in ("fence", "code_block"):
            seen[section, token.info] += 1
            name = f"{section}:{seen[section, token.info]}".removesuffix(":1")
            yield Block(name, token.info, page, token.map[0] + 2, token.content)


BLOCKS = [block for page in PAGES for block in _blocks_of(page)]


def blocks(language):
    return [block for block in BLOCKS if block.language == language]


def example(name, language="python"):
    """A test that calls this with a literal name takes on that block."""
    found = [block for block in blocks(language) if block.name == name]
    assert found, f"the manual has no {language} block {name}"
    return found[0]


def names_a_host(text):
    return bool(re.search(r"://\w|rendezvous|master_addr|advertise|name_nodes", text, re.IGNORECASE))


@functools.cache
def _sources():
    files = [file for folder in ("examples", "include", "tests") for file in (ROOT / folder).rglob("*")]
    return "".join(
        _without_spaces(file.read_text()) for file in files if file.suffix in (".cpp", ".hpp", ".cu", ".py")
    )


def _without_spaces(text):
    return "".join(text.split())


def programs(language):
    """The blocks that must run as they are: no test takes them on, and they quote no source file."""
    claim = {"cpp": '#include"{}"', "python": 'example("{}")'}[language]
    return [
        block
        for block in blocks(language)
        if claim.format(block.name) not in _sources() and not _is_quotation(block)
    ]


def _is_quotation(block):
    return (
        "main()" not in block.text
        and "import " not in block.text
        and _without_spaces(block.text) in _sources()
    )
