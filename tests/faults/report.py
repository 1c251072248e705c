"""What a run found."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable

EXAMPLES = 5


class Report:
    """Any thread may add to it. One violation makes the run red, and the first few are noted."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note
        self.violations: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = defaultdict(list)
        self._figures: dict[str, Counter[str]] = defaultdict(Counter)
        self._lock = threading.Lock()

    def violation(self, check: str, example: str) -> None:
        with self._lock:
            self.violations[check] += 1
            if self.violations[check] <= EXAMPLES:
                self._examples[check].append(example)
                self._note(f"VIOLATED: {check}: {example}")

    def count(self, group: str, name: str, amount: int = 1) -> None:
        with self._lock:
            self._figures[group][name] += amount

    def figures(self, group: str) -> Counter[str]:
        with self._lock:
            return Counter(self._figures.get(group, {}))

    def line(self, group: str) -> str:
        return ", ".join(f"{name} {n:,}" for name, n in sorted(self.figures(group).items()))

    def __str__(self) -> str:
        lines = [f"{group}: {self.line(group)}" for group in sorted(self._figures)]
        for check, count in self.violations.items():
            lines.append(f"VIOLATED: {check} ({count:,})")
            lines += (f"    {example}" for example in self._examples[check])
        return "\n".join([*lines, "RED" if self.violations else "GREEN"])
