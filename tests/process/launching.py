"""Small workers for tests of `gradwire run`."""

import sys
import textwrap


def shell(script):
    return ["sh", "-c", script]


def python(code):
    prelude = "import json, os, signal, sys, time\nrank = int(os.environ['RANK'])\n"
    return [sys.executable, "-ISu", "-c", prelude + textwrap.dedent(code)]
