"""The runs or readers, the structures and the tolerance that the Review step compares."""

from collections.abc import Sequence
from dataclasses import dataclass

from cogan.evaluation.reader_review import load_reader_review
from cogan.evaluation.review import CaseReview, Review
from cogan.inference.missing import Predictor
from cogan.io.case import Case
from cogan.study.study import Study


@dataclass(frozen=True)
class ReviewQuery:
    """The chosen run's review, then the compared run's if any, for some structures.

    With `second_reader`, the current mask is compared with that reader's instead, and `reviews`
    is empty if `study` has no run.
    """

    study: Study
    reviews: Sequence[Review]
    class_indices: Sequence[int]
    tolerance: float
    second_reader: str = ""


class CaseLoader(Predictor):
    """Loads the cases of `query` for one job."""

    def __init__(self, query: ReviewQuery) -> None:
        super().__init__()
        self._query = query

    def load_case(self, case: Case) -> list[CaseReview]:
        """Return each run's review of `case`, or the one of two readers. Segments it if needed."""
        query = self._query
        for review in query.reviews:
            self.ensure_prediction(query.study, review.run, case)
        if query.second_reader:
            run = query.reviews[0].run if query.reviews else None
            return [load_reader_review(query.study, case, run, query.second_reader)]
        return [review.load_case(case) for review in query.reviews]
