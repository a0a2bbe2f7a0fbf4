"""One self-contained HTML page that answers: can I use this model, and what should I fix?"""

from msnet.report.commands import Commands
from msnet.report.page import render_report, write_report

__all__ = ["Commands", "render_report", "write_report"]
