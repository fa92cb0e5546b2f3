"""Reads the commands and flags from `--help`. As a program, it lists those of the programs that it is given.

A line is a command with one of its flags, and what that takes: nothing, VALUE, or one of its choices.
"""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

FLAG = re.compile(r"^  (-\S+)(?: (\S+))?\n?(.*)", re.MULTILINE)
COMMAND = re.compile(r"^  ([a-z]\w*)((?:, \w+)*) *(.*)", re.MULTILINE)


class Entry(NamedTuple):
    line: str
    help: str


def entries_of(program, *words):
    text = subprocess.run([program, *words, "--help"], capture_output=True, text=True, check=True).stdout
    command = " ".join([Path(program).name, *words])
    for names, takes, help_text in FLAG.findall(text):
        choices = takes[1:-1].split("|") if takes.startswith("{") else ["VALUE" if takes else ""]
        for name in names.split(","):
            yield from (Entry(f"{command} {name} {each}".strip(), help_text.strip()) for each in choices)
    for name, aliases, help_text in COMMAND.findall(text.partition("Subcommands:")[2]):
        yield from (Entry(f"{command} {each}", help_text) for each in (name + aliases).split(", "))
        yield from entries_of(program, *words, name)


if __name__ == "__main__":
    for program in sys.argv[1:]:
        print(*(entry.line for entry in entries_of(program)), sep="\n")
