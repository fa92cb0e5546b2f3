"""What the pages point to exists, and each of their blocks is of a kind that a test knows."""

import json
import re
from urllib.parse import urlsplit

from pages import BLOCKS, PAGES, ROOT, anchor_of, blocks, name_of, tokens_of

SOURCE_FOLDERS = [
    *("benchmarks", "bindings", "cmake", "docs", "examples", "include"),
    *("kernels", "scripts", "src", "tests", "transport", ".ci"),
]
YOUR_OWN_FILES = {"program.py"}


def inline_tokens(page):
    return [child for token in tokens_of(page) for child in token.children or []]


def anchors_of(page):
    tokens = tokens_of(page)
    return {anchor_of(tokens[at + 1]) for at, token in enumerate(tokens) if token.type == "heading_open"}


def test_each_block_has_a_known_language():
    """Output, formulas and layouts of files are `text` or `json`. The others are run."""
    known = {"cpp", "python", "sh", "json", "text"}
    assert [f"{block.page}:{block.line}" for block in BLOCKS if block.language not in known] == []


def test_json_is_one_value_or_one_a_line():
    for block in blocks("json"):
        for value in re.split(r"\n(?=\{)", block.text):
            assert json.loads(value), block.name


def test_links_lead_to_files_and_headings():
    broken = []
    for page in PAGES:
        for link in filter(None, (t.attrGet("href") or t.attrGet("src") for t in inline_tokens(page))):
            url = urlsplit(link)
            file = (page.parent / url.path).resolve() if url.path else page
            if not url.scheme and (
                not file.exists() or (url.fragment and url.fragment not in anchors_of(file))
            ):
                broken.append(f"{name_of(page)}: {link}")
    assert broken == []


def test_each_page_is_linked_from_another():
    linked = {
        (page.parent / urlsplit(token.attrGet("href")).path).resolve()
        for page in PAGES
        for token in inline_tokens(page)
        if token.type == "link_open"
    }
    assert [name_of(page) for page in PAGES[1:] if not {page, page.parent} & linked] == []


def test_named_source_files_exist():
    """A path may leave out its first folders."""
    paths = [f"/{path.relative_to(ROOT)}" for top in SOURCE_FOLDERS for path in (ROOT / top).rglob("*")]
    paths += [f"/{top}" for top in SOURCE_FOLDERS]
    missing = []
    for page in PAGES:
        texts = [token.content for token in inline_tokens(page) if token.type == "code_inline"]
        texts += [block.text for block in blocks("sh") if block.page == page]
        for word in set(re.split(r"[\s<>=']", " ".join(texts))) - YOUR_OWN_FILES:
            is_source = re.match(rf"({'|'.join(SOURCE_FOLDERS)})/|.+\.(cpp|hpp|cu|cuh|py)$", word)
            is_pattern = re.search(r"\*|/[A-Z-]+(/|$)|:", word)
            if is_source and not is_pattern and not any(p.endswith(f"/{word.rstrip('/')}") for p in paths):
                missing.append(f"{name_of(page)}: {word}")
    assert missing == []
