"""AGAN's selector, as an immutable state machine that advances once per round."""

from dataclasses import dataclass, replace

from cogan.schema import Schema

type Pair = tuple[float, float]  # a value for each generator

EMA_WEIGHT = 0.2
MIN_TURN_LIMIT = 2  # rounds
MIN_IMPROVEMENT = 0.001
MIN_PLATEAU_ROUND_COUNT = 150
MAX_DICE_GAP = 0.05  # beyond which the worse generator may be left out of the ensemble


@dataclass(frozen=True)
class Selector:
    """Decides which generator trains, when to stop, and how the maps are combined.

    A turn is a run of consecutive rounds of one generator.
    """

    active_index: int = 0  # of the generator that trains in the next round
    turn_length: int = 0
    turn_limit: int = MIN_TURN_LIMIT  # so that a generator that never catches up starves neither
    initial_score_gap: float = 0.0  # at the start of the turn
    round_count: int = 0
    scores: Pair = (0.0, 0.0)  # moving averages of the discriminator's scores
    dices: Pair = (0.0, 0.0)  # moving averages of the Dice on labelled samples
    best_values: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)  # of `scores` and then `dices`
    last_improvement_round: int = 0

    def advance(self, scores: Pair, dices: Pair, max_turn_length: int = MIN_TURN_LIMIT) -> Selector:
        """Return the state after a round with `scores` and `dices`: the paper's first loop."""
        weight = max(EMA_WEIGHT, 1 / (self.round_count + 1))
        scores, dices = _lerp(self.scores, scores, weight), _lerp(self.dices, dices, weight)
        next_index, score_gap = int(scores[1] < scores[0]), abs(scores[0] - scores[1])
        turn_limit = self.turn_limit
        if next_index == self.active_index and self.turn_length + 1 >= turn_limit:
            next_index = 1 - next_index
            # The second loop: turns lengthen while they narrow the gap, and otherwise shorten.
            turn_limit = 2 * turn_limit if score_gap < self.initial_score_gap else turn_limit // 2
        best_values = tuple(
            value if value > best + MIN_IMPROVEMENT else best
            for best, value in zip(self.best_values, (*scores, *dices), strict=True)
        )
        is_same_turn, has_improved = (
            next_index == self.active_index,
            best_values != self.best_values,
        )
        return replace(
            self,
            active_index=next_index,
            turn_length=self.turn_length + 1 if is_same_turn else 0,
            turn_limit=min(max(turn_limit, MIN_TURN_LIMIT), max_turn_length),
            initial_score_gap=self.initial_score_gap if is_same_turn else score_gap,
            round_count=self.round_count + 1,
            scores=scores,
            dices=dices,
            best_values=best_values,
            last_improvement_round=self.round_count + 1
            if has_improved
            else self.last_improvement_round,
        )

    @property
    def has_converged(self) -> bool:
        """Whether the plateau is long, and longer than the training before it."""
        plateau_round_count = self.round_count - self.last_improvement_round
        return plateau_round_count > max(MIN_PLATEAU_ROUND_COUNT, self.last_improvement_round)

    @property
    def member_weights(self) -> Pair:
        """The third loop: both maps are averaged, unless one is worse by both measures."""
        for index, weights in enumerate([(1.0, 0.0), (0.0, 1.0)]):
            has_higher_dice = self.dices[index] - self.dices[1 - index] > MAX_DICE_GAP
            if has_higher_dice and self.scores[index] > self.scores[1 - index]:
                return weights
        return 0.5, 0.5


SELECTOR_SCHEMA = Schema(
    Selector,
    {
        "training": "active_index",
        "turn": "turn_length",
        "allowance": "turn_limit",
        "gap": "initial_score_gap",
        "rounds": "round_count",
        "scores": "scores",
        "fits": "dices",
        "best": "best_values",
        "last_gain": "last_improvement_round",
    },
)


def _lerp(start: Pair, end: Pair, weight: float) -> Pair:
    return start[0] + weight * (end[0] - start[0]), start[1] + weight * (end[1] - start[1])
