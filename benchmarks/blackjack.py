"""The exact return of a policy in Gymnasium's Blackjack-v1, whose deck is infinite."""

from functools import cache
from itertools import product

from vrail_pl.agents.protocol import greedy_actions

CARDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}
OBSERVATIONS = list(product(range(4, 22), CARDS, (0, 1)))
NATURAL = {1, 10}


def score(total, has_ace):
    """A hand's points, and whether an ace counts as 11 of them."""
    is_soft = has_ace and total <= 11
    return total + 10 * is_soft, int(is_soft)


@cache
def sticking(points, dealers_total, dealer_has_ace):
    dealers, _ = score(dealers_total, dealer_has_ace)
    if dealers >= 17:
        return 1 if dealers > 21 else (points > dealers) - (points < dealers)
    return sum(
        chance * sticking(points, dealers_total + card, dealer_has_ace or card == 1)
        for card, chance in CARDS.items()
    )


def policy_return(hits):
    """`hits` says for each observation whether the player takes a card."""

    @cache
    def value(total, has_ace, shown, is_natural=False):
        points, is_soft = score(total, has_ace)
        if points > 21:
            return -1
        if hits[points, shown, is_soft]:
            return sum(p * value(total + x, has_ace or x == 1, shown) for x, p in CARDS.items())
        if is_natural:  # It wins, unless the dealer has one too.
            return sum(p for hidden, p in CARDS.items() if {shown, hidden} != NATURAL)
        return sticking(points, shown, shown == 1)

    return sum(
        CARDS[a] * CARDS[b] * CARDS[shown] * value(a + b, 1 in (a, b), shown, {a, b} == NATURAL)
        for a, b, shown in product(CARDS, repeat=3)
    )


def blackjack_return(agent, reader):
    actions = greedy_actions(agent, reader.read_all(OBSERVATIONS))
    return policy_return(dict(zip(OBSERVATIONS, actions, strict=True)))
