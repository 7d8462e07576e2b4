"""What discovery is unsure of. Until somebody answers, it goes on as if with its proposal."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from orchestration.common.errors import UsageError


@dataclass(frozen=True)
class Question:
    table: str
    column: str
    text: str
    evidence: str
    answers: tuple[str, str]  # for yes, and for no
    proposal: str

    @property
    def place(self) -> str:
        return f"{self.table}.{self.column}"


@dataclass
class Questions:
    given: Mapping[str, str]  # answers, by place
    open: dict[str, Question] = field(default_factory=dict)

    def ask(self, question: Question) -> bool:
        answer = self.given.get(question.place)
        if answer is None:
            self.open[question.place] = question
        elif answer not in question.answers:
            raise UsageError(f"answer {' or '.join(question.answers)} for {question.place}")
        return (answer or question.proposal) == question.answers[0]

    def is_open(self, table: str, column: str) -> bool:
        return f"{table}.{column}" in self.open
