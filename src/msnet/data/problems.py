"""What reading a folder has to tell the user: decisions taken, and problems with their fixes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msnet.classes import Key, describe

TWO_SPLITS = "same picture in two splits"


@dataclass(frozen=True)
class Problem:
    kind: str  # a few words, the same for all problems of one sort
    file: str
    message: str  # names the file and the fix
    fatal: bool = True


@dataclass
class Findings:
    """Collects everything, so that the user hears of all problems at once."""

    decisions: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    used: set[Path] = field(default_factory=set)  # files that were read, besides the pairs' own
    unused: dict[str, list[str]] = field(default_factory=dict)  # files, list lines and shapes, by reason

    @property
    def is_fatal(self) -> bool:
        return any(problem.fatal for problem in self.problems)

    def use(self, *files: Path) -> None:
        self.used.update(files)

    def leave(self, reason: str, *items: Path | str) -> None:
        """Name files, lines or shapes that are not used. Those with the same reason share one line."""
        if items:
            self.unused.setdefault(reason, []).extend(map(str, items))

    def decide(self, line: str) -> None:
        self.decisions.append(line)

    def fail(self, kind: str, file: Path, message: str) -> None:
        self.problems.append(Problem(kind, str(file), message))

    def warn(self, kind: str, file: Path, message: str) -> None:
        self.problems.append(Problem(kind, str(file), message, fatal=False))

    def extend(self, other: "Findings") -> None:
        self.decisions += other.decisions
        self.problems += other.problems
        self.used |= other.used
        for reason, items in other.unused.items():
            self.leave(reason, *items)


def listing(keys: Iterable[Key], limit: int = 8) -> str:
    """The first few of `keys`, for a message."""
    texts = [describe(key) for key in keys]
    shown = ", ".join(texts[:limit])
    if len(texts) > limit:
        return f"{shown} and {len(texts) - limit} more"
    return shown


def format_unused(unused: Mapping[str, Sequence[str]]) -> list[str]:
    """One line for each reason."""
    lines = []
    for reason, items in unused.items():
        lines.append(f"Not used ({len(items)}), since {reason}: {listing(items, 3)}")
    return lines


def format_problems(problems: Sequence[Problem], limit: int = 10) -> str:
    """Problems grouped by kind, the fatal ones first, with at most `limit` of each kind spelled out."""
    groups: dict[tuple[bool, str], list[str]] = defaultdict(list)
    for problem in problems:
        groups[not problem.fatal, problem.kind].append(problem.message)
    lines = []
    for (harmless, kind), messages in sorted(groups.items()):
        lines.append(f"{'Warning' if harmless else 'Problem'}: {kind} ({len(messages)})")
        lines += [f"  {message}" for message in messages[:limit]]
        if len(messages) > limit:
            lines.append(f"  ... and {len(messages) - limit} more. `msnet check --json` lists them all.")
    return "\n".join(lines)
