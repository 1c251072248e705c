"""The samples of a run, and their medians."""

import statistics
from dataclasses import dataclass, field

from .stage import Sample


@dataclass
class Results:
    environment: dict[str, str]
    samples: dict[str, dict[str, list[Sample]]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def add(self, scenario: str, contestant: str, sample: Sample) -> None:
        self.samples.setdefault(scenario, {}).setdefault(contestant, []).append(sample)

    def medians(self, scenario: str) -> dict[str, Sample]:
        """By contestant. Empty if the scenario has not run."""
        return {
            contestant: {
                measure: statistics.median(s[measure] for s in samples if measure in s)
                for measure in dict.fromkeys(measure for sample in samples for measure in sample)
            }
            for contestant, samples in self.samples.get(scenario, {}).items()
        }
