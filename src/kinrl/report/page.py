"""`report.html`."""

from html import escape

from kinrl.logs.log import Log
from kinrl.pipeline import summary
from kinrl.pipeline.results import Result


def render(result: Result, log: Log) -> str:
    lines = [summary.verdict_sentence(result.findings.value)] if result.findings else []
    body = "".join(f"<p>{escape(line)}</p>" for line in [*lines, *summary.group_sentences(result)])
    return f'<!doctype html><meta charset="utf-8"><title>kinrl</title>{body}'
