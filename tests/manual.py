"""Runs a page of the manual in the current folder."""

import re
import runpy
import shlex
import sys
from pathlib import Path
from string import Template
from unittest.mock import patch

ROOT = Path(__file__).parents[1]
FENCE = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def examples(page):
    blocks = FENCE.findall(page.read_text(encoding="utf-8"))
    return [block for block in blocks if block[1] or block[0] in ("python", "sh")]


def run_page(page, cli, **variables):
    """What each kinrl command printed, by the command's name. `variables` overrule those that the page sets."""
    names, printed = {"__name__": "example"}, {}
    for language, title, text in examples(page):
        if title:
            Path(title).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
        for line in text.replace("\\\n", " ").splitlines() if language == "sh" and not title else ():
            match shlex.split(Template(line).safe_substitute(variables), comments=True):
                case ["kinrl", *words]:
                    outcome = cli(*words)
                    assert outcome.status == (3 if "# exits with 3" in line else 0), f"{line}: {outcome}"
                    printed.setdefault(words[0], []).append(outcome.out)
                case ["python", script, *words] if Path(script).is_file():
                    with patch.object(sys, "argv", [script, *words]):
                        runpy.run_path(script)
                case [setting] if "=" in setting:
                    variables.setdefault(*setting.split("=", 1))
    return printed
