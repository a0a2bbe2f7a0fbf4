"""One self-contained HTML page that answers: can I use this model, and what should I fix?"""

from msnet.report.page import render_report, write_report

__all__ = ["render_report", "write_report"]
